"""Tests the float64 runs' noise for TF32, flushed subnormals and half-precision sums.

These errors occur only on a GPU, so the tests treat CPU tensors as GPU tensors.
"""

import os
import subprocess
import sys
import unittest

import torch
import torch.nn.functional as F

from support import OnGpu, is_inside, runs_of

aten = torch.ops.aten
matmul = torch.backends.cuda.matmul


def truncated(x):
    return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)


def rounded(x):
    return truncated((x.view(torch.int32) + 0x1000).view(torch.float32))


def summed_in_parts(a, b, terms):
    """Multiplies two matrices, rounding the running sum to their dtype every `terms` terms."""
    total = a.new_zeros(len(a), b.shape[1])
    for left, right in zip(a.split(terms, 1), b.split(terms), strict=True):
        total = (total.float() + left.float() @ right.float()).to(a.dtype)
    return total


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
    # Each entry holds a Python statement, whether matmuls use TF32 after it has run, and whether
    # convolutions do. The statements run in order in one process.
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
        """Runs each statement in `steps`, and checks which ops use TF32 after it.

        The statements run in a new process, because some TF32 settings cannot be undone.
        """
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
            # Make one exact and 32 noisy float64 runs. The oracle starts with 8 noisy runs, but
            # makes 32 before it rejects a tensor.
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
