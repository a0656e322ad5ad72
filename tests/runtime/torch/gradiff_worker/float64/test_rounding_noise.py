"""Tests the simulated rounding errors of the float64 runs.

They must cover the errors of correct kernels, and must preserve what rounding cannot change. For
example, elements that are computed identically must stay equal.
"""

import unittest

import torch
import torch.nn.functional as F

from support import Float64Test, run_in_float64


class RoundingNoise(Float64Test):
    def test_ties_stay_ties(self):
        def ties(x):
            y = x.sin() * 0.3
            return y == y.amax()

        self.assertTrue(run_in_float64(ties, torch.full((9,), 0.7).bfloat16())[2].all())

    def test_a_near_threshold_flips(self):
        runs = run_in_float64(lambda x: x.sum() > 1, torch.tensor([0.5, 0.25, 0.25 + 2**-23]))[2]
        self.assertEqual(set(runs.tolist()), {False, True})

    def test_a_value_that_noise_moves_across_zero_may_equal_it(self):
        x = torch.tensor([[0.1, 0.2, -0.3], [1, 2, 3]])
        for is_zero in (
            lambda t: t == 0,
            torch.logical_not,
            lambda t: ~t.bool(),
            lambda t: ~t[:, None].any(1),
        ):
            runs = run_in_float64(lambda test=is_zero: test(x.sum(1)))[2]
            self.assertEqual(runs.any(0).tolist(), [True, False])

    def test_an_exponent_without_dims_may_be_rounded_to_the_bases_dtype(self):
        x, exponent = torch.full((4,), 1e30).bfloat16(), torch.tensor(0.3)
        rounded = x.double() ** exponent.bfloat16().double()
        self.assert_inside(rounded, *run_in_float64(torch.pow, x, exponent)[1:])

    def test_a_reduction_may_round_its_operand_to_the_requested_dtype(self):
        x = torch.tensor([1.0004, -0.9999])
        runs = run_in_float64(lambda: x.mean(dtype=torch.half))[1:]
        self.assert_inside(x.half().double().mean(), *runs)

    def test_a_reduction_may_round_float16_to_bfloat16(self):
        x = torch.tensor([1.52, 0.00448, -0.894, -0.653]).half()
        runs = run_in_float64(lambda: x.mean(dtype=torch.bfloat16))[1:]
        self.assert_inside(x.bfloat16().double().mean(), *runs)

    def test_nan_to_num_gives_the_largest_number_of_the_real_dtype(self):
        for dtype in (torch.float16, torch.float32, torch.complex64):
            x = torch.tensor([torch.inf, -torch.inf, 1]).to(dtype)
            result, truth, _ = run_in_float64(torch.nan_to_num, x)
            self.assertEqual(truth.tolist(), result.tolist())

    def test_a_long_sum_of_equal_terms_may_drift(self):
        for length, value in ((256, 0.7), (1024, 0.69314718), (4096, 0.1)):
            x = torch.full((length,), value)
            one_by_one = torch.zeros(())
            for term in x:
                one_by_one += term
            self.assert_inside(one_by_one, *run_in_float64(torch.sum, x)[1:])

    def test_interpolation_may_round_a_position(self):
        def resized(x):
            return F.interpolate(x, 83, mode="linear", align_corners=True)

        x = torch.tensor([[[1.0, 1, 1, 1, 1, 1, 1, 20, 0]]])
        runs = run_in_float64(resized, x)[1:]
        rounded = resized(x.double())
        # The last point lies on the input's last, or one float32 step before it.
        rounded[..., -1] = 20 * 2**-21
        self.assert_inside(rounded, *runs)
        self.assertLess((runs[1] - runs[0]).abs().max(), 1e-4)

    def test_float16_overflows_in_some_runs_and_float32_in_all(self):
        finite = run_in_float64(lambda x: x * x, torch.tensor(300.0).half())[2].isfinite()
        self.assertEqual(set(finite.tolist()), {False, True})
        self.assertFalse(run_in_float64(lambda x: x * x, torch.tensor(1e20))[2].isfinite().any())

    def test_some_run_skips_every_overflow_of_float16(self):
        def chain(x):
            for _ in range(10):
                x = x.half().float()
            return x

        runs = run_in_float64(chain, torch.tensor([1e6]), runs=9)[2]
        self.assertTrue(runs.isfinite().any())

    def test_a_norm_magnifies_the_rounding_of_its_mean(self):
        x = torch.randn(200, 2) + 100
        centered = x - x.mean(1, keepdim=True)
        plainly = centered * (centered.square().mean(1, keepdim=True) + 1e-9).rsqrt()
        _, truth, runs = run_in_float64(lambda x: F.layer_norm(x, [2], eps=1e-9), x)
        self.assertTrue(((plainly - truth).abs() <= (runs - truth).abs().amax(0)).all())

    def test_a_constant_row_keeps_the_error_of_its_mean(self):
        x = torch.rand(50, 1).repeat(1, 7)
        mean = torch.nextafter(x, x + 1)
        self.assert_inside(
            ((x - mean) * 1e-5**-0.5).sum(1),
            *run_in_float64(lambda: F.layer_norm(x, [7]).sum(1))[1:],
        )

    def test_only_an_op_of_several_steps_may_trade_an_infinity_for_nan(self):
        def kinds(function, *values):
            return set(
                map(str, run_in_float64(function, torch.tensor([values]))[2].flatten().tolist())
            )

        inf = float("inf")
        self.assertEqual(kinds(lambda x: F.layer_norm(x, [2]), inf, 1), {"nan", "inf", "-inf"})
        self.assertEqual(kinds(lambda x: F.mse_loss(x, x.sign()), inf), {"nan", "inf"})
        self.assertEqual(kinds(torch.log, 0.0), {"-inf"})
        self.assertEqual(kinds(lambda x: x.logsumexp(1), -inf, -inf), {"-inf"})

    def test_equal_results_of_a_norm_may_all_be_rounded_the_same_way(self):
        x, bias = torch.randn(500, 2).bfloat16(), torch.full((2,), 0.3).bfloat16()
        result, truth, runs = run_in_float64(
            lambda: F.layer_norm(x, [2], bias=bias, eps=0).float().sum()
        )
        self.assert_inside(result, truth, runs)

    def test_a_row_that_rounding_makes_constant_is_constant_in_some_run(self):
        x = torch.randn(1, 8)
        runs = run_in_float64(lambda: torch.native_layer_norm(x + 1e19, [8], None, None, 1e-4)[2])[
            2
        ]
        self.assertAlmostEqual(float(runs.max()), 100, places=2)

    def test_a_zero_of_log_softmax_may_be_a_little_less(self):
        x = torch.tensor([0.0, -40, -40, -40], dtype=torch.float64)
        _, truth, runs = run_in_float64(lambda: x.log_softmax(0))
        self.assert_inside(truth - 2**-52, truth, runs)

    def test_gelus_gradient_may_be_taken_from_its_formula_in_float32(self):
        x = torch.linspace(3, 6, 500, requires_grad=True)
        formula = x / 2 * (1 + (0.7978845608028654 * (x + 0.044715 * x**3)).tanh())
        runs = run_in_float64(
            lambda: torch.autograd.grad(F.gelu(x, approximate="tanh").sum(), x)[0]
        )
        self.assert_inside(torch.autograd.grad(formula.sum(), x)[0], *runs[1:])

    def test_a_rows_statistics_get_no_noise_from_other_rows(self):
        x = torch.randn(2, 8) * torch.tensor([[1.0], [1e15]])
        _, truth, runs = run_in_float64(
            lambda: torch.native_layer_norm(x, [8], None, None, 1e-5)[2]
        )
        self.assertLess((runs / truth - 1).abs().max(), 1e-4)

    def test_a_scaled_addition_may_round_its_product(self):
        a, b = torch.randn(2, 2000)
        self.assert_inside(a + b * 3, *run_in_float64(lambda: torch.add(a, b, alpha=3))[1:])

    def test_equal_partial_results_may_all_be_rounded_the_same_way(self):
        x, other = torch.full((64, 1, 1), 0.7).bfloat16(), torch.full((64, 1, 1), 6.0).bfloat16()
        bias = torch.tensor([-4.0]).bfloat16()
        _, truth, runs = run_in_float64(torch.baddbmm, bias, x, other)
        unfused = (bias + x @ other).double()
        self.assertGreater((runs - truth).mean(1).abs().max(), (unfused - truth).mean().abs())

    def test_a_fused_float16_op_may_hold_partial_results_as_subnormals(self):
        x, weight = torch.full((1, 1, 4), 2e-7).half(), torch.ones(1, 1, 4).half()
        _, truth, runs = run_in_float64(F.conv1d, x, weight)
        self.assertGreaterEqual((runs - truth).abs().max(), 2**-24)

    def test_attentions_math_kernel_allows_for_the_fused_kernels_gradient(self):
        query, cotangent = torch.randn(1, 1, 8, 4) * 100, torch.randn(1, 1, 8, 4)

        def gradient(kernel):
            value = torch.ones(1, 1, 8, 4, requires_grad=True)
            with torch.nn.attention.sdpa_kernel(kernel):
                result = F.scaled_dot_product_attention(query, query, value, scale=0.3)
            return torch.autograd.grad(result, value, cotangent)[0]

        kernels = torch.nn.attention.SDPBackend
        self.assert_inside(
            gradient(kernels.FLASH_ATTENTION), *run_in_float64(gradient, kernels.MATH)[1:]
        )

    def test_gradients_may_be_added_up_in_another_order(self):
        x, g = torch.zeros(2000, requires_grad=True), torch.randn(3, 2000)
        _, truth, runs = run_in_float64(
            lambda: torch.autograd.grad(torch.stack([x, x, x]), x, g)[0]
        )
        self.assert_inside(g[2] + g[1] + g[0], truth, runs)

    def test_silus_gradient_may_be_taken_in_half_precision_steps(self):
        x = torch.linspace(-1.4, -1.1, 50).half()
        s = x.sigmoid()
        _, truth, runs = run_in_float64(torch.ops.aten.silu_backward, torch.ones_like(x), x)
        self.assertTrue(
            ((s * (1 + x * (1 - s)) - truth).abs() <= 4 * (runs - truth).abs().amax(0)).all()
        )

    def test_an_exact_input_stays_on_eagers_side_of_a_bound(self):
        x = torch.tensor([-0.7, 0.1, 0.7, 3.0], dtype=torch.bfloat16, requires_grad=True)
        for clip in (
            lambda: F.hardtanh(x, -0.7, 0.7),
            lambda: x.clamp(0.1, 0.7),
            lambda: F.hardsigmoid(x),
        ):
            result, _, runs = run_in_float64(lambda f: torch.autograd.grad(f().sum(), x)[0], clip)
            self.assertTrue(((runs - result).abs() < 0.01).all())

    def test_a_selected_maximum_keeps_its_gradient_in_every_run(self):
        x, index = torch.randn(6, requires_grad=True), torch.zeros(6, dtype=torch.long)
        for select in (
            lambda: torch.zeros(1).scatter_reduce(0, index, x, "amax", include_self=False),
            lambda: torch.linalg.vector_norm(x, float("inf")),
            lambda: x.nanmedian(),
        ):
            result, _, runs = run_in_float64(lambda f: torch.autograd.grad(f().sum(), x)[0], select)
            self.assertTrue(((runs - result).abs() < 1e-5).all())

    def test_an_exact_input_stays_on_a_pole(self):
        self.assertTrue(run_in_float64(torch.atanh, torch.ones(1))[2].isinf().all())


if __name__ == "__main__":
    unittest.main()
