"""A float64 run must not pass float64 tensors to a GPU-only kernel that would misread them.

In these tests, CPU tensors count as being on a GPU. A dispatch mode below `Float64Runs` stands in
for the GPU's kernels, and records their arguments.
"""

import math
import unittest

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from gradiff_worker.float64 import kernels
from gradiff_worker.float64.runs import Float64Runs
from support import OnGpu, is_inside, runs_of

aten = torch.ops.aten


def plain_attention(q, k, v, mask=None, **options):
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)


class GpuKernels(TorchDispatchMode):
    """Returns arbitrary values for GPU-only ops, and records the arguments that they were given."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        name = op.overloadpacket.__name__
        if not any(part in name for part in ("cudnn", "attention", "_fused_adam", "_scaled_mm")):
            return op(*args, **(kwargs or {}))
        names = [argument.name for argument in op._schema.arguments]
        self.calls.append(dict(zip(names, args, strict=False)))
        if "_fused_adam" in name:
            return None
        if "_scaled_mm" in name:
            return torch.zeros(len(args[0]), args[1].shape[1])
        if "batch_norm" in name:
            channels = [torch.zeros_like(args[2]) for _ in range(2)]
            reserve = [] if "backward" in name else [torch.zeros(0, dtype=torch.uint8)]
            return torch.zeros_like(args[0]), *channels, *reserve
        if "backward" in name:
            wanted = args[1 : 1 + len(op._schema.returns)]
            return tuple(x if x is None else x.new_zeros(x.shape) for x in wanted)
        others = [
            torch.zeros(1) if str(result.type) == "Tensor" else 0 for result in op._schema.returns
        ]
        return torch.zeros_like(args[0]), *others[1:]

    def dtypes(self):
        values = [value for call in self.calls for value in call.values()]
        values += [item for value in values if isinstance(value, list) for item in value]
        return {value.dtype for value in values if isinstance(value, torch.Tensor)}


@torch.library.custom_op("gradiff_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    """Doubles `x`, but reads any dtype as float32, as a kernel that takes a raw pointer would."""
    return x.flatten().view(torch.float32)[: x.numel()].view(x.shape).to(x.dtype) * 2


@torch.library.custom_op("gradiff_test::twice_checked", mutates_args=())
def twice_checked(x: torch.Tensor) -> torch.Tensor:
    assert x.dtype == torch.float32
    return x * 2


class DeviceOnlyOps(OnGpu):
    def setUp(self):
        super().setUp()
        self.kernels = self.enter(GpuKernels())

    def check_attention(self, kernel, reference, *inputs):
        """Checks the float64 truth of an attention `kernel`'s output and gradients.

        The truth must equal what the function `reference` and autograd compute in float64.
        """

        def with_gradients(function, dtype):
            leaves = [x.detach().to(dtype).requires_grad_() for x in inputs]
            output = function(*leaves)
            return [output, *torch.autograd.grad(output, leaves, cotangent.to(dtype))]

        cotangent = torch.randn_like(inputs[0])
        actual = runs_of(lambda: with_gradients(lambda *xs: kernel(*xs)[0], torch.float16))
        self.assertNotIn(torch.float64, self.kernels.dtypes())
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            expected = with_gradients(reference, torch.float64)
        for runs, exact in zip(actual, expected, strict=True):
            torch.testing.assert_close(runs[0], exact, rtol=1e-11, atol=1e-11)
            self.assertTrue(is_inside(exact.half(), runs))
            self.assertFalse(is_inside(exact.half() * 2, runs))

    def test_cudnn_attention_has_a_float64_truth(self):
        q, (k, v) = torch.randn(2, 4, 5, 8).half(), torch.randn(2, 2, 2, 7, 8).half()
        mask = torch.randn(5, 7).half()
        self.check_attention(
            lambda *xs: aten._scaled_dot_product_cudnn_attention(*xs, mask, True, scale=0.3),
            lambda *xs: plain_attention(*xs, mask.double(), scale=0.3),
            *(q, k, v),
        )

    def test_efficient_attention_has_a_float64_truth_for_its_mask_too(self):
        q, k, v = torch.randn(3, 2, 2, 5, 8).half()
        mask = torch.randn(2, 2, 5, 5).half()
        mask[:, :, 1] = -math.inf
        self.check_attention(
            lambda *xs: aten._scaled_dot_product_efficient_attention(*xs, True),
            plain_attention,
            *(q, k, v, mask),
        )

    def test_each_kernel_aligns_a_causal_mask_in_its_own_way(self):
        q, (k, v) = torch.randn(2, 2, 3, 8).half(), torch.randn(2, 2, 2, 7, 8).half()
        self.check_attention(
            lambda *xs: aten._scaled_dot_product_flash_attention(*xs, 0.0, True),
            lambda *xs: plain_attention(*xs, torch.ones(3, 7, dtype=torch.bool).tril(4)),
            *(q, k, v),
        )
        self.check_attention(
            lambda *xs: aten._scaled_dot_product_efficient_attention(*xs, None, True, 0.0, True),
            lambda *xs: plain_attention(*xs, is_causal=True),
            *(q, k, v),
        )

    def test_attention_with_dropout_is_rerun_with_its_masks_strides(self):
        q = torch.randn(2, 3, 5, 8).half().requires_grad_()
        mask = torch.randn(2, 1, 5, 8).half()[..., :5].expand(2, 3, 5, 5)

        def gradient():
            output = aten._scaled_dot_product_efficient_attention(q, q, q, mask, True, 0.5)[0]
            return torch.autograd.grad(output, q, torch.ones_like(output))

        runs_of(gradient)
        self.assertEqual(len(self.kernels.calls), 2 * 10)
        self.assertNotIn(torch.float64, self.kernels.dtypes())
        strides = {call["attn_bias"].stride() for call in self.kernels.calls}
        self.assertEqual(strides, {mask.stride()})

    def test_cudnn_batch_norm_has_a_float64_truth(self):
        def step(function, dtype):
            leaves = [x.detach().to(dtype).requires_grad_() for x in inputs]
            mean, variance = torch.zeros(3, dtype=dtype), torch.ones(3, dtype=dtype)
            output = function(*leaves, mean, variance, True, 0.25, 1e-3)[0]
            return [output, mean, variance, *torch.autograd.grad(output, leaves, g.to(dtype))]

        inputs, g = [torch.randn(4, 3, 5), *torch.randn(2, 3)], torch.randn(4, 3, 5)
        actual = runs_of(lambda: step(aten.cudnn_batch_norm, torch.float32))
        self.assertNotIn(torch.float64, self.kernels.dtypes())
        expected = step(aten.native_batch_norm, torch.float64)
        torch.testing.assert_close([runs[0] for runs in actual], expected, rtol=1e-11, atol=1e-11)

    def test_ops_that_also_have_a_cpu_kernel_may_be_denied_float64(self):
        x, one = torch.randn(16, 16), torch.ones(())
        small = x.to(torch.float8_e4m3fn)
        runs_of(lambda: aten._scaled_mm(small, small.t(), one, one))
        options = {"lr": 0.1, "beta1": 0.9, "beta2": 0.9, "weight_decay": 0.0, "eps": 1e-8}
        options |= {"amsgrad": False, "maximize": False}
        with Float64Runs(range(3), lambda: True):
            aten._fused_adam_([x], [x + 1], [x * 0], [x * 0], [], [one], **options)
        self.assertNotIn(torch.float64, self.kernels.dtypes())

    def test_a_custom_op_gets_its_own_dtype(self):
        x = torch.randn(8)
        self.assertTrue(torch.equal(runs_of(lambda: twice(x))[0], x.double() * 2))

    def test_a_custom_op_on_a_cpu_may_refuse_float64_with_an_assertion(self):
        self.is_gpu.return_value = False
        x = torch.randn(8)
        self.assertTrue(torch.equal(runs_of(lambda: twice_checked(x))[0], x.double() * 2))

    def test_no_gpu_only_op_gets_float64_unless_it_is_listed(self):
        names = (
            "_cudnn_rnn _cudnn_rnn_backward _cudnn_ctc_loss _cudnn_attention_forward"
            " _flash_attention_forward _flash_attention_backward _efficient_attention_forward"
            " _efficient_attention_backward _cslt_sparse_mm _weight_int4pack_mm _scaled_grouped_mm"
            " cudnn_convolution_relu miopen_rnn miopen_batch_norm mkldnn_rnn_layer"
        )
        for name in names.split():
            with self.subTest(name):
                self.assertFalse(kernels.accepts_float64(getattr(aten, name).default, True))
        for op in (aten.mm, aten.convolution, aten.cudnn_grid_sampler, aten._fused_rms_norm):
            self.assertTrue(kernels.accepts_float64(op.default, True))

    def test_the_list_of_gpu_ops_names_only_real_ops(self):
        names = [name.removeprefix("aten::") for name in kernels._GPU_OPS_WITH_FLOAT64]
        self.assertEqual([name for name in names if not hasattr(aten, name)], [])


if __name__ == "__main__":
    unittest.main()
