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

    def test_a_float64_product_may_be_zero_where_its_truth_overflows_first(self):
        runs = runs_of(lambda: torch.tensor([1e300, 1e300, 0], dtype=torch.float64).prod())
        self.assertTrue(runs.isnan().any() and (runs == 0).any())

    def test_an_infinite_term_excuses_nothing(self):
        runs = runs_of(lambda: torch.tensor([torch.inf, 1e20]).sum())
        self.assertTrue(runs.isposinf().all())


class Zeros(Float64Test):
    def test_a_convolution_may_skip_its_padding_but_not_a_nan_in_its_input(self):
        ones, nans = torch.ones(1, 1, 1), torch.full((1, 1, 1), torch.nan)
        runs = runs_of(lambda: torch.nn.functional.conv1d(ones, nans, padding=1))
        self.assertTrue(runs[..., 0].isnan().any() and runs[..., 0].isfinite().any())
        runs = runs_of(lambda: torch.nn.functional.conv1d(nans, ones, padding=1))
        self.assertTrue(runs[..., 1].isnan().all())

    def test_the_larger_of_two_zeros_may_have_either_sign(self):
        runs = runs_of(lambda: torch.tensor([-0.0, -1.0]).clamp(min=0).reciprocal())
        self.assertTrue(runs[:, 0].isposinf().any() and runs[:, 0].isneginf().any())
        self.assertTrue(runs[:, 1].isposinf().all())

    def test_a_zero_from_a_sum_or_a_norm_may_have_either_sign(self):
        zeros = torch.tensor([[0.0, 0.0, -0.0]])
        for compute in (lambda: zeros.sum(0), lambda: torch.layer_norm(zeros, [3])[0]):
            signs = runs_of(compute)[:, 2].signbit()
            self.assertTrue(signs.any() and not signs.all())
        self.assertTrue(runs_of(lambda: zeros[0] * 2)[:, 2].signbit().all())

    def test_a_zero_from_linspace_keeps_its_sign(self):
        runs = runs_of(lambda: torch.linspace(0, torch.tensor(-3), 4).angle())
        self.assertTrue((runs[:, 0] == 0).all())


class FusedAttention(Float64Test):
    def test_its_gradient_is_inside_the_runs_of_a_float32_softmax_between_half_products(self):
        query = torch.rand(1, 4, 2, 4).half()
        key = torch.arange(1.0, 33).view(1, 4, 2, 4).half()
        value = torch.rand(1, 4, 2, 4).half()

        def gradient(attend):
            leaf = query.clone().requires_grad_()
            return torch.autograd.grad(attend(leaf), leaf, key)[0]

        runs = runs_of(
            lambda: gradient(lambda q: (q @ key.mT / 2).float().softmax(-1).half() @ value), runs=33
        )
        fused = gradient(lambda q: torch.nn.functional.scaled_dot_product_attention(q, key, value))
        self.assertTrue(is_inside(fused, runs))
        self.assertFalse(is_inside(fused + 10, runs))


class NormGradient(Float64Test):
    def test_a_drift_in_the_mean_of_the_cotangent_does_not_average_out(self):
        values, cotangent = torch.randn(1, 2, 2048), torch.full((1, 2, 2048), 0.7)

        def total_gradient():
            leaf = values.clone().requires_grad_()
            normalized = torch.nn.functional.group_norm(leaf, 2)
            return torch.autograd.grad(normalized, leaf, cotangent)[0].sum(-1)

        runs = runs_of(total_gradient, runs=33)
        one_by_one = sum(cotangent.unbind(-1))
        self.assertTrue(is_inside(cotangent.double().sum(-1) - one_by_one, runs))
        self.assertFalse(is_inside(0.001 * one_by_one, runs))


class ScatteredSum(Float64Test):
    def test_rounding_after_each_term_is_inside_and_a_lost_term_is_not(self):
        source = torch.randn(128, 64).bfloat16()
        zeros, index = torch.zeros(1, 64).bfloat16(), torch.zeros(128, 64).long()
        runs = runs_of(lambda: zeros.scatter_add(0, index, source), runs=33)
        one_by_one = sum(source, zeros)
        self.assertTrue(is_inside(one_by_one, runs))
        self.assertFalse(is_inside(sum(source[1:], zeros), runs))

    def test_terms_that_crowd_into_one_row_of_many_may_round_as_much(self):
        source = torch.rand(64, 32).half()
        zeros, rows = torch.zeros_like(source), torch.zeros(64).long()
        one_by_one = zeros.clone()
        one_by_one[0] = sum(source, zeros[0])
        for name, scatter in {
            "scatter_add": lambda: zeros.scatter_add(0, rows[:, None].expand(64, 32), source),
            "index_add": lambda: zeros.index_add(0, rows, source),
            "index_put": lambda: zeros.index_put((rows,), source, accumulate=True),
        }.items():
            with self.subTest(name):
                runs = runs_of(scatter, runs=33)
                self.assertTrue(is_inside(one_by_one, runs))
                self.assertFalse(is_inside(one_by_one * 1.05, runs))


if __name__ == "__main__":
    unittest.main()
