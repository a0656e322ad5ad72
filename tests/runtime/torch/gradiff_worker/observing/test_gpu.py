"""How a worker handles a GPU's random state, errors and CUDA graphs, with mocks for the GPU."""

import unittest
from pathlib import Path
from unittest import mock

import torch

from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.tensor_data import digest
from gradiff_worker.observing.torch_state import get_random_state, set_random_state
from gradiff_worker.scripts.steps import reachable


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
        # Imitate what Inductor's CUDA graphs do to an output that a replay has overwritten: they
        # make any access to the tensor or to its storage raise an error.
        torch._C._set_storage_access_error_msg(output, message)
        torch._C._set_storage_data_ptr_access_error_msg(base.untyped_storage()._cdata, message)
        found = reachable.reachable_from([("kept", [output, view, live])]).tensors
        self.assertEqual(list(found), ["kept[2]"])


if __name__ == "__main__":
    unittest.main()
