"""Two tensors are aliases if a write to one could change the other."""

import unittest

import torch

from gradiff_worker.observing.tensor_data import find_aliases


class Aliases(unittest.TestCase):
    def test_columns_interleave_but_share_nothing(self):
        matrix = torch.zeros(3, 2)
        self.assertEqual(find_aliases([("a", matrix[:, 0]), ("b", matrix[:, 1])]), {})

    def test_a_row_and_a_column_share_an_element(self):
        matrix = torch.zeros(3, 2)
        found = find_aliases([("left", matrix[:, 0]), ("right", matrix[:, 1]), ("row", matrix[1])])
        self.assertEqual(found, {"row": "left"})

    def test_views_in_other_dtypes_and_expanded_ones_are_compared_by_bytes(self):
        numbers = torch.zeros(4, dtype=torch.complex64)
        parts = [("imag", numbers.imag), ("real", numbers.real), ("one", numbers[2].expand(5))]
        self.assertEqual(find_aliases(parts), {"one": "imag"})


if __name__ == "__main__":
    unittest.main()
