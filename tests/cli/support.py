"""The base class and helpers for tests that run the gradiff binary."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GRADIFF = os.environ.get("GRADIFF_BINARY", str(ROOT / "build" / "gradiff"))
# This program forces a float32 region inside bfloat16 autocast, and its compiled gradient is wrong.
FLOAT32_REGION = ROOT / "corpus" / "reports" / "179804_fp32_island_backward.prog"


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.05)


class CommandTest(unittest.TestCase):
    def setUp(self):
        # The folder's name has a space, a quote and a non-ASCII letter, to expose quoting bugs.
        folder = tempfile.TemporaryDirectory(prefix="gradiff's tëst ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def plain_folder(self):
        """Returns a temporary folder with a plain name, for tools that mishandle odd paths."""
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def write(self, name, text):
        path = self.folder / name
        path.write_text(textwrap.dedent(text))
        return path

    def gradiff(self, *arguments, status, stdin=""):
        command = [GRADIFF, *map(str, arguments)]
        result = subprocess.run(
            command, cwd=self.folder, input=stdin, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def json(self, command, *arguments, status, stdin=""):
        result = self.gradiff(command, "--json", *arguments, status=status, stdin=stdin)
        report = json.loads(result.stdout)
        self.assertEqual(report["format"], 1)
        return report

    def python_without_setting(self, name):
        """Returns the path of a Python executable for gradiff's `--python` or `--baseline`.

        Workers forked from it lack the Inductor setting `name`, as they would on an older PyTorch.
        """
        hooks = self.plain_folder()
        (hooks / "sitecustomize.py").write_text(
            "import os, sys\n"
            "config = lambda: sys.modules['torch._inductor.config']._config\n"
            f"os.register_at_fork(after_in_child=lambda: config().pop({name!r}, None))\n"
        )
        python = hooks / "python"
        python.write_text(
            f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{hooks}" exec "{sys.executable}" "$@"\n'
        )
        python.chmod(0o755)
        return python

    def python(self, script, **environment):
        command = [sys.executable, str(script)]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
