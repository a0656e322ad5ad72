"""A kernel may add or multiply its terms in any order, and round after each."""

import unittest

import torch

from support import Float64Test, is_inside, runs_of


class Overflow(Float64Test):
    def test_a_sum_may_overflow_only_where_some_order_does(self):
        rows = torch.tensor([[3e38, -3e38, 3e38], [1e38, -1e38, 1e38]])
        runs = runs_of(lambda: rows.sum(1))
        self.assertTrue(runs[0].isfinite().all())
        self.assertTrue(runs[:, 0].isposinf().any())
        self.assertTrue(runs[:, 1].isfinite().all())

    def test_a_product_may_be_nan_only_if_it_can_overflow_before_its_zero(self):
        rows = torch.tensor([[0, 1e30, 1e30], [0, 1e10, 1e10]])
        runs = runs_of(lambda: rows.prod(1))
        self.assertTrue(runs[:, 0].isnan().any())
        self.assertTrue((runs[:, 1] == 0).all())

    def test_an_infinite_term_excuses_nothing(self):
        runs = runs_of(lambda: torch.tensor([torch.inf, 1e20]).sum())
        self.assertTrue(runs.isposinf().all())


class ScatteredSum(Float64Test):
    def test_rounding_after_each_term_is_inside_and_a_lost_term_is_not(self):
        source = torch.randn(128, 64).bfloat16()
        zeros, index = torch.zeros(1, 64).bfloat16(), torch.zeros(128, 64).long()
        runs = runs_of(lambda: zeros.scatter_add(0, index, source), runs=33)
        one_by_one = sum(source, zeros)
        self.assertTrue(is_inside(one_by_one, runs))
        self.assertFalse(is_inside(sum(source[1:], zeros), runs))


if __name__ == "__main__":
    unittest.main()
