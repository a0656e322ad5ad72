"""The list of private PyTorch names must be complete, and every name on it must exist."""

import ast
import re
import unittest
from pathlib import Path
from unittest import mock

import torch

from gradiff_worker import private_names

WORKER = Path(private_names.__file__).parent


class PrivateNames(unittest.TestCase):
    def test_all_are_present_in_this_pytorch(self):
        self.assertEqual([row["name"] for row in private_names.check() if not row["present"]], [])

    def test_a_name_that_is_gone_or_no_longer_used_is_reported(self):
        def missing():
            return [row["name"] for row in private_names.check() if not row["present"]]

        with mock.patch.dict(vars(torch._C)):
            del torch._C._has_storage
            self.assertEqual(missing(), ["torch._C._has_storage"])
        with mock.patch("inspect.getsource", return_value=""):
            self.assertIn("torch.autograd._engine_run_backward", missing())

    def test_every_private_name_in_the_worker_is_listed(self):
        listed = " ".join(row["name"] for row in private_names.check())
        listed += "" if torch.version.cuda else " torch._C._has_Standard_Deleter"
        # OpInfo is optional and slow to import, and gradiff says so itself if it is missing.
        listed += " torch.testing._internal.common_methods_invocations.op_db"
        used = set()
        for file in WORKER.rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Attribute):
                    used.add(ast.unparse(node))
                elif isinstance(node, ast.ImportFrom):
                    used.update(f"{node.module}.{alias.name}" for alias in node.names)
        private = {name for name in used if re.fullmatch(r"torch(\.\w+)*\._[^_\W][\w.]*", name)}
        self.assertEqual({name for name in private if name not in listed}, set())


if __name__ == "__main__":
    unittest.main()
