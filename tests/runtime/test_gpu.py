"""What a worker does where there is a GPU, with mocks in place of one."""

import ast
import re
import unittest
from pathlib import Path
from unittest import mock

import torch

from gradiff_worker import private_names
from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.tensor_data import digest
from gradiff_worker.observing.torch_state import get_random_state, set_random_state
from gradiff_worker.scripts.steps import reachable

WORKER = Path(private_names.__file__).parent


class FakeGenerator:
    offset = 0

    def get_offset(self):
        return self.offset

    def set_offset(self, offset):
        self.offset = offset

    def get_state(self):
        return torch.tensor([self.offset], dtype=torch.uint8)


def started_cuda(**replacements):
    return mock.patch.multiple(
        torch.cuda, is_initialized=lambda: True, current_device=lambda: 0, **replacements
    )


class RandomState(unittest.TestCase):
    def test_starting_cuda_does_not_change_it_but_drawing_does(self):
        before = get_random_state()
        generator = FakeGenerator()
        with started_cuda(default_generators=(generator,)):
            self.assertEqual(digest(get_random_state()), digest(before))
            generator.offset = 4
            self.assertNotEqual(digest(get_random_state()), digest(before))
            set_random_state(before)
        self.assertEqual(generator.offset, 0)


class Errors(unittest.TestCase):
    def test_only_an_error_that_stays_with_the_context_breaks_the_worker(self):
        self.assertFalse(gpu.is_broken())
        with started_cuda(synchronize=mock.Mock()):
            self.assertFalse(gpu.is_broken())
        with started_cuda(synchronize=mock.Mock(side_effect=RuntimeError("device-side assert"))):
            self.assertTrue(gpu.is_broken())

    def test_running_out_of_memory_is_told_from_other_errors(self):
        def has_no_memory(error):
            try:
                raise error
            except Exception as raised:
                return describe_failure(raised, "")["no_memory"]

        self.assertTrue(has_no_memory(torch.OutOfMemoryError("Tried to allocate 2 GiB")))
        self.assertTrue(has_no_memory(RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling")))
        self.assertFalse(has_no_memory(RuntimeError("an illegal memory access was encountered")))


class CudaGraphs(unittest.TestCase):
    def test_an_overwritten_output_and_its_views_are_not_read(self):
        from torch._inductor.cudagraph_trees import CUDAGraphTreeManager

        self.assertIn("CUDAGraphs", Path(CUDAGraphTreeManager.run.__code__.co_filename).read_text())
        message = "Error: accessing tensor output of CUDAGraphs that has been overwritten"
        output, base, live = torch.ones(3), torch.ones(3), torch.ones(3)
        view = base[1:]
        # The two calls with which CUDA graph trees retire an output.
        torch._C._set_storage_access_error_msg(output, message)
        torch._C._set_storage_data_ptr_access_error_msg(base.untyped_storage()._cdata, message)
        found = reachable.reachable_from([("kept", [output, view, live])]).tensors
        self.assertEqual(list(found), ["kept[2]"])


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
