"""The float64 runs of GPU kernels, on a CPU.

CPU tensors count as being on a GPU here. A dispatch mode below the shadow stands in for the kernels
that only a GPU has, and checks their arguments.
"""

import math
import os
import subprocess
import sys
import unittest
from unittest import mock

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from gradiff_worker.float64 import kernels
from gradiff_worker.float64.copies import laid_out_like
from gradiff_worker.float64.noise import gpu_amounts
from gradiff_worker.float64.runs import Float64Runs

aten = torch.ops.aten
matmul = torch.backends.cuda.matmul


def runs_of(function, runs=9):
    """For each tensor that the function returns, its values in the truth and in each noisy run."""
    with Float64Runs(range(runs), lambda: True) as float64:
        results = function()
    if isinstance(results, torch.Tensor):
        return float64.copies_of(results)
    return [float64.copies_of(result) for result in results]


def is_inside(candidate, runs):
    """The three tests on values of docs/oracle.md, without the help of eager's own distance."""
    truth, errors = runs[0], runs[1:] - runs[0]
    info = torch.finfo(candidate.dtype)
    width = errors.abs().amax(0).maximum(truth.abs().clamp(min=info.tiny) * info.eps / 2)
    error = candidate.detach() - truth

    def bias(error):
        return abs(float((error * truth / width**2).sum() / (truth**2 / width**2).sum()))

    def noise(error):
        return float((error / width).norm())

    return (
        bool((error.abs() <= 4 * width).all())
        and bias(error) <= max(1e-4, 0.75 * info.eps, 1.5 * max(map(bias, errors)))
        and noise(error) <= 2.5 * max(math.sqrt(truth.numel()) / 2, *map(noise, errors))
    )


def truncated(x):
    return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)


def rounded(x):
    return truncated((x.view(torch.int32) + 0x1000).view(torch.float32))


def summed_in_parts(a, b, terms):
    """The product, with the running sum rounded to the operands' dtype after each part."""
    total = a.new_zeros(len(a), b.shape[1])
    for left, right in zip(a.split(terms, 1), b.split(terms), strict=True):
        total = (total.float() + left.float() @ right.float()).to(a.dtype)
    return total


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
    """Like a kernel that takes a raw pointer, it reads any dtype as float32."""
    return x.flatten().view(torch.float32)[: x.numel()].view(x.shape).to(x.dtype) * 2


@torch.library.custom_op("gradiff_test::twice_checked", mutates_args=())
def twice_checked(x: torch.Tensor) -> torch.Tensor:
    assert x.dtype == torch.float32
    return x * 2


class OnGpu(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.is_gpu = self.enter(mock.patch.object(gpu_amounts, "is_gpu", return_value=True))

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def change(self, owner, name, value):
        self.addCleanup(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


class DeviceOnlyOps(OnGpu):
    def setUp(self):
        super().setUp()
        self.kernels = self.enter(GpuKernels())

    def check_attention(self, kernel, reference, *inputs):
        """The truth of the output and of each gradient must be that of float64 autograd."""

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

    def test_the_lists_name_only_real_ops(self):
        names = [name.removeprefix("aten::") for name in kernels._GPU_OPS_WITH_FLOAT64]
        names += [*gpu_amounts._OPS_WITH_PRODUCTS, *gpu_amounts._OTHER_CONVOLUTIONS]
        self.assertEqual([name for name in names if not hasattr(aten, name)], [])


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


class Tf32(OnGpu):
    def setUp(self):
        super().setUp()
        self.change(matmul, "allow_tf32", True)

    def test_truncation_is_inside_although_it_does_not_average_out(self):
        a, b, bias = torch.rand(32, 2048), torch.rand(2048, 32), torch.full((32,), -400.1)
        image, weight = torch.rand(2, 64, 8, 8), torch.rand(8, 64, 3, 3)
        cases = [(torch.mm, a, b), (F.conv2d, image, weight)]
        cases.append((lambda a, b: torch.addmm(bias, a, b), a, b))
        for function, x, y in cases:
            runs = runs_of(lambda: function(x, y))  # noqa: B023
            self.assertTrue(is_inside(function(truncated(x), truncated(y)), runs))
            self.assertTrue(is_inside(function(rounded(x), rounded(y)), runs))
            self.assertFalse(is_inside(function(x, y) * 1.01, runs))

    def test_bfloat16_is_outside(self):
        for draw in (torch.randn, torch.rand):
            a, b = draw(32, 256), draw(256, 32)
            runs = runs_of(lambda: a @ b, runs=129)  # noqa: B023
            self.assertFalse(is_inside((a.bfloat16() @ b.bfloat16()).float(), runs))

    def test_it_is_outside_on_a_cpu_and_where_it_is_off(self):
        a, b = torch.randn(2, 32, 32)
        with_tf32 = rounded(a) @ rounded(b)
        self.is_gpu.return_value = False
        self.assertFalse(is_inside(with_tf32, runs_of(lambda: a @ b)))
        self.is_gpu.return_value = True
        matmul.allow_tf32 = False
        self.assertFalse(is_inside(with_tf32, runs_of(lambda: a @ b)))

    def test_it_is_inside_in_inference_mode(self):
        x, w = torch.randn(2, 3, 8, 8), torch.randn(4, 3, 3, 3)
        cases = {
            "conv2d": (F.conv2d, w),
            "linear": (F.linear, x[0, 0]),
            "matmul": (torch.matmul, x),
            "bilinear": (lambda x, w: F.bilinear(x, x, w), x[0]),
        }
        for name, (function, y) in cases.items():
            with self.subTest(name), torch.inference_mode():
                runs = runs_of(lambda: function(x, y))  # noqa: B023
                self.assertTrue(is_inside(function(rounded(x), rounded(y)), runs))


class Tf32Settings(unittest.TestCase):
    # The statements run in order. After each come whether products and convolutions use TF32.
    STEPS = (
        ("pass", False, True),
        ("torch.backends.fp32_precision = 'tf32'", True, True),
        ("torch.backends.fp32_precision = 'none'", False, True),
        ("torch.backends.cudnn.allow_tf32 = False", False, False),
        ("torch.backends.cudnn.fp32_precision = 'tf32'", True, True),
        ("torch.backends.cudnn.conv.fp32_precision = 'ieee'", True, False),
        ("torch.backends.cuda.matmul.allow_tf32 = False", False, False),
        ("torch.backends.cuda.matmul.allow_tf32 = True", True, False),
        ("torch.set_float32_matmul_precision('highest')", False, False),
        ("torch.set_float32_matmul_precision('high')", True, False),
        ("torch.backends.cuda.matmul.fp32_precision = 'ieee'", False, False),
        ("torch.set_float32_matmul_precision('medium')", True, False),
        ("torch.backends.cudnn.allow_tf32 = True", True, True),
    )

    def check(self, steps, **environment):
        """It uses a new process, because the settings cannot all be put back."""
        show = "print(uses_tf32('mm', 'product'), uses_tf32('convolution', 'convolution'))"
        source = "import torch\nfrom gradiff_worker.float64.noise.gpu_amounts import uses_tf32\n"
        source += "".join(f"{statement}\n{show}\n" for statement, _, _ in steps)
        environment = {**os.environ, "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0", **environment}
        output = subprocess.check_output([sys.executable, "-c", source], env=environment, text=True)
        self.assertEqual(output.splitlines(), [f"{mm} {conv}" for _, mm, conv in steps])

    def test_old_and_new_switches_are_read_in_any_mix(self):
        self.check(self.STEPS)

    def test_the_environment_can_turn_it_on(self):
        self.check([("pass", True, True)], TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="1")


class Subnormals(OnGpu):
    def some_run_gives_zero(self, function, value, dtype=torch.float32):
        x = torch.tensor([value], dtype=dtype)
        runs = runs_of(lambda: function(x))
        self.assertNotEqual(runs[0], 0)
        return bool((runs == 0).any())

    def test_functions_may_flush_operands_and_results(self):
        self.assertTrue(self.some_run_gives_zero(torch.exp2, -130))
        self.assertTrue(self.some_run_gives_zero(torch.sqrt, 1e-40))
        self.assertTrue(self.some_run_gives_zero(torch.ceil, 1e-40))
        self.assertTrue(self.some_run_gives_zero(torch.expm1, -1e-39, torch.bfloat16))

    def test_nothing_else_is_flushed(self):
        self.assertFalse(self.some_run_gives_zero(torch.exp2, -125))
        self.assertFalse(self.some_run_gives_zero(lambda x: x * 2, 1e-40))
        self.assertFalse(self.some_run_gives_zero(torch.expm1, 1e-6, torch.float16))
        self.assertFalse(self.some_run_gives_zero(torch.exp2, -130, torch.float64))
        self.is_gpu.return_value = False
        self.assertFalse(self.some_run_gives_zero(torch.exp2, -130))


class HalfPrecisionSums(OnGpu):
    def check(self, dtype, setting, terms_per_part):
        def product():
            # The oracle goes on to 32 runs while a tensor is outside 8.
            return runs_of(lambda: a @ b, runs=33)

        a, b = torch.rand(32, 4096).to(dtype), torch.rand(4096, 32).to(dtype)
        in_parts = summed_in_parts(a, b, terms_per_part)
        self.change(matmul, setting, False)
        self.assertFalse(is_inside(in_parts, product()))
        setattr(matmul, setting, True)
        runs = product()
        self.assertTrue(is_inside(in_parts, runs))
        self.assertFalse(is_inside(in_parts * 1.05, runs))
        self.is_gpu.return_value = False
        self.assertFalse(is_inside(in_parts, product()))
        self.is_gpu.return_value = True
        a, b = a - 0.5, b - 0.5
        self.assertTrue(is_inside(summed_in_parts(a, b, terms_per_part), product()))

    def test_float16_may_be_reduced_in_float16(self):
        self.check(torch.float16, "allow_fp16_reduced_precision_reduction", 128)

    def test_bfloat16_may_be_reduced_in_bfloat16(self):
        self.check(torch.bfloat16, "allow_bf16_reduced_precision_reduction", 128)

    def test_float16_may_be_accumulated_in_float16(self):
        self.check(torch.float16, "allow_fp16_accumulation", 16)

    def test_bfloat16_instead_of_float16_is_outside(self):
        a, b = torch.randn(16, 2048).half(), torch.randn(2048, 16).half()
        wrong = (a.bfloat16() @ b.bfloat16()).half()
        self.assertFalse(is_inside(wrong, runs_of(lambda: a @ b, runs=129)))


if __name__ == "__main__":
    unittest.main()
