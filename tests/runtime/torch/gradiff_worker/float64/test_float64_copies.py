"""A float64 value that is cast back for an op's real kernel must keep the original's layout."""

import unittest

import torch

from gradiff_worker.float64.copies import laid_out_like


class Layouts(unittest.TestCase):
    def test_a_copy_keeps_strides_and_alignment(self):
        x = torch.randn(40, 16).half()
        views = [x, x.t(), x[1:, 3:8], x[30, 1], x[:0], x[2].expand(3, 16), x.unfold(1, 4, 2)]
        for view in views:
            with self.subTest(shape=view.shape, strides=view.stride()):
                copy = laid_out_like(view, view.double() * 2)
                self.assertTrue(torch.equal(copy, view * 2))
                self.assertEqual(
                    (copy.dtype, copy.stride(), copy.data_ptr() % 64),
                    (view.dtype, view.stride(), view.data_ptr() % 64),
                )


if __name__ == "__main__":
    unittest.main()
