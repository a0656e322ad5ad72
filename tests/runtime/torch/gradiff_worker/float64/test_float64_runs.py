"""The float64 runs must mirror an eager run's views, in-place writes and other special ops."""

import gc
import unittest

import torch
import torch.nn.functional as F

from gradiff_worker.float64.runs import Float64Runs
from support import Float64Test, run_in_float64


class Following(Float64Test):
    def test_the_truth_is_float64_even_under_autocast(self):
        a, b = torch.randn(4, 8), torch.randn(8, 3)
        result, truth, runs = run_in_float64(torch.autocast("cpu")(torch.mm), a, b)
        self.assertEqual(result.dtype, torch.bfloat16)
        self.assertTrue(torch.equal(truth, a.double() @ b.double()))
        self.assertTrue(((result - truth).abs() <= 2 * (runs - truth).abs().amax(0)).all())

    def test_no_tensor_waits_for_the_garbage_collector(self):
        def tensors():
            return sum(type(each) is torch.Tensor for each in gc.get_objects())

        def run():
            run_in_float64(lambda x: torch.cat([x @ x, x]).exp(), torch.randn(4, 4))

        run()
        gc.collect()
        gc.disable()
        self.addCleanup(gc.enable)
        before = tensors()
        run()
        self.assertEqual(tensors(), before)

    def test_a_write_through_a_view_reaches_the_base(self):
        def write(x):
            y = x * 0.1
            y.t()[1:].mul_(0.3)
            return y

        x = torch.randn(3, 2)
        self.assertTrue(torch.equal(run_in_float64(write, x)[1], write(x.double())))

    def test_every_run_has_eagers_dropout_mask(self):
        result, truth, runs = run_in_float64(lambda x: F.dropout(x.exp(), 0.5), torch.randn(64))
        self.assertTrue(
            ((runs == 0) == (result == 0)).all() and ((truth == 0) == (result == 0)).all()
        )

    def test_batch_norm_updates_the_copies_of_its_statistics(self):
        def running_mean(x):
            mean = torch.zeros(3, dtype=x.dtype)
            F.batch_norm(x, mean, torch.ones_like(mean), training=True)
            return mean

        x = torch.randn(5, 3)
        self.assertTrue(torch.equal(run_in_float64(running_mean, x)[1], running_mean(x.double())))

    def test_a_norm_without_one_right_digit_is_not_followed(self):
        x = torch.tensor([[[3.0, -3.0, 1.0, -1.0]]])
        with Float64Runs(range(3), lambda: True) as float64:
            ordinary = F.group_norm(x + 1000, 1) + F.layer_norm(x + 1e10, [4])
            scaled, shifted = F.group_norm(x * 1e19, 1), F.instance_norm(x + 1e10)
        self.assertEqual(float64.unfollowed_in(ordinary), "")
        self.assertIn("native_group_norm", float64.unfollowed_in(scaled))
        self.assertIn("native_batch_norm", float64.unfollowed_in(shifted))

    def test_inference_mode_changes_no_run(self):
        x, w, image = torch.randn(2, 8, 8), torch.randn(8, 8), torch.randn(1, 2, 6, 6)
        functions = {
            "linear": lambda: F.linear(x[0], w, w[0]),
            "matmul": lambda: x @ w,
            "einsum": lambda: torch.einsum("bij,jk->bik", x, w),
            "conv2d": lambda: F.conv2d(image, image[..., :3, :3]),
            "attention": lambda: F.scaled_dot_product_attention(image, image, image),
            "layer_norm": lambda: F.layer_norm(x, [8]),
            "batch_norm": lambda: F.batch_norm(x, w[0], w[1].abs()),
            "softmax": lambda: x.softmax(1),
            "interpolate": lambda: F.interpolate(image, scale_factor=2, mode="bilinear"),
            "cast": lambda: x.mT.reshape(-1).to(torch.float16),
            "kernel of its own": lambda: torch.ops.aten.silu_backward(x, x),
            "autocast of the parts": torch.autocast("cpu")(lambda: torch.tensordot(w, w, 1)),
            "autocast of the whole": torch.autocast("cpu")(lambda: F.linear(x[0], w)),
            "autocast to float32": torch.autocast("cpu")(
                lambda: torch.cdist(w, w + 1, compute_mode="use_mm_for_euclid_dist")
            ),
        }
        for name, function in functions.items():
            with self.subTest(name):
                expected = run_in_float64(function, runs=5)
                with torch.inference_mode():
                    actual = run_in_float64(function, runs=5)
                torch.testing.assert_close(actual, expected, rtol=0, atol=0)

    def test_skipping_keeps_autocast_in_inference_mode(self):
        x = torch.randn(4, 4)
        float64 = Float64Runs(range(2), lambda: True)
        float64.is_skipping = True
        with float64, torch.inference_mode(), torch.autocast("cpu"):
            self.assertEqual(torch.tensordot(x, x, 1).dtype, torch.bfloat16)

    def test_inference_mode_leaves_nested_tensors_their_own_kernels(self):
        x = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)])
        with Float64Runs(range(2), lambda: True), torch.inference_mode():
            self.assertTrue(F.linear(x, torch.randn(5, 4)).is_nested)

    def test_complex_copies_pass_through_views_and_are_rounded(self):
        def rotate(x):
            pairs = torch.view_as_complex(x.sin())
            return torch.view_as_real(torch.fft.fft(pairs * pairs.conj().flip(0)))

        x = torch.randn(16, 2)
        result, truth, runs = run_in_float64(rotate, x)
        torch.testing.assert_close(truth, rotate(x.double()), rtol=0, atol=1e-13)
        self.assert_inside(result, truth, runs)

    def test_the_runs_go_into_a_branch_of_cond_and_its_backward(self):
        def gradient(x):
            y = torch.cond(x.sum() > 0, lambda t: t.tanh() * 0.3, lambda t: t.sin(), (x,))
            return torch.autograd.grad(y.square().sum(), x)[0]

        x = torch.rand(8, requires_grad=True)
        truth = run_in_float64(gradient, x, runs=3)[1]
        torch.testing.assert_close(truth, gradient(x.double()), rtol=0, atol=1e-15)

    def test_a_sparse_gradient_has_copies(self):
        def gradient(weight):
            rows = F.embedding(torch.tensor([1, 2, 2]), weight, sparse=True)
            return torch.autograd.grad(rows.sin().sum(), weight)[0].coalesce()

        weight = torch.randn(4, 3, requires_grad=True)
        truth = run_in_float64(gradient, weight)[1]
        self.assertTrue(torch.equal(truth, gradient(weight.double()).to_dense()))

    def test_what_the_runs_cannot_follow_is_named_downstream(self):
        x = torch.tensor([0.5, 0.25, 0.25 + 2**-23])
        cases = {
            "aten.view.dtype": lambda: x.sin().view(torch.int32),
            "writes to a tensor's memory": lambda: torch.empty_like(x),
            "a branch": lambda: x if x.sum() > 1 else -x,
            "aten._to_sparse_csr": lambda: x[None].to_sparse_csr().to_dense(),
        }
        for name, function in cases.items():
            with self.subTest(name), Float64Runs(range(33), lambda: True) as float64:
                self.assertIn(name, float64.unfollowed_in(function() + 1))
        with Float64Runs(range(9), lambda: True) as float64:
            followed = x.view(torch.int32) + torch.empty_like(x).copy_(x)
        self.assertEqual(float64.unfollowed_in(followed), "")


if __name__ == "__main__":
    unittest.main()
