"""Compares each Triton operation that triton_on_cpu replaces with PyTorch, in small kernels."""

import itertools
import math
import unittest

import torch

from gradiff_worker.backends.triton_interpreter import triton_version

if not triton_version():
    raise unittest.SkipTest("Triton (not installed)")

import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from triton.language.extra import libdevice

from triton_on_cpu import launch
from triton_on_cpu.errors import KernelError

TYPES = {
    torch.bool: "i1",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.float64: "fp64",
}
FLOATS = [dtype for dtype in TYPES if dtype.is_floating_point]
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, 3.4e38, 65520.0]


def run(kernel, *tensors, blocks=1, **constants):
    arguments = dict(zip(kernel.arg_names, tensors, strict=False))
    signature = {name: "*" + TYPES[tensor.dtype] for name, tensor in arguments.items()}
    launch.run(kernel, (blocks, 1, 1), signature, arguments, constants)


def samples(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    if expected.is_floating_point():
        assert (actual.signbit() == expected.signbit())[~expected.isnan()].all()


@triton.jit
def apply(x, y, out, F: tl.constexpr, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, F(tl.load(x + i), tl.load(y + i)).to(out.dtype.element_ty))


def elementwise(function, x, y=None, dtype=None):
    """Returns `function(x, y)`, computed elementwise by a Triton kernel in the interpreter.

    The kernel has two blocks, to test both ways of running one: the first is interpreted, and the
    second replays the first's recorded operations.
    """
    out = torch.empty_like(x, dtype=dtype or x.dtype)
    run(apply, x, x if y is None else y, out, blocks=2, F=function, N=len(x) // 2)
    return out


class Casts(unittest.TestCase):
    def test_between_floats_they_round_to_nearest_even_and_keep_special_values(self):
        ties = [1 + n * 2.0**-bits for bits in (8, 11) for n in (1, 3, -0.5, 5)]
        values = torch.cat([samples(240) * 100, torch.tensor(ties + SPECIAL)])
        for source, target in itertools.product(FLOATS, FLOATS):
            with self.subTest(source=source, target=target):
                x = values.to(source)
                assert_same(elementwise(lambda a, _: a, x, dtype=target), x.to(target))

    def test_to_and_from_integers(self):
        values = (samples(64) * 30).abs().clamp(max=127)
        for source, target in itertools.product(TYPES, TYPES):
            if target == torch.bool:
                continue
            with self.subTest(source=source, target=target):
                x = values.to(source)
                assert_same(elementwise(lambda a, _: a, x, dtype=target), x.to(target))


@triton.jit
def both_positive(a, b):
    return a > 0 and b > 0


class Arithmetic(unittest.TestCase):
    def test_bfloat16_is_computed_with_and_not_its_bits(self):
        x, y = samples(64).bfloat16(), samples(64).flip(0).bfloat16()
        assert_same(elementwise(lambda a, b: a * b, x, y), x * y)
        assert_same(elementwise(lambda a, b: a + b, x, y), x + y)
        assert_same(elementwise(lambda a, b: a < b, x, y, torch.int32), (x < y).int())

    def test_and_between_blocks_is_elementwise(self):
        x, y = samples(64), samples(64).flip(0)
        assert_same(elementwise(both_positive, x, y, torch.int32), ((x > 0) & (y > 0)).int())

    def test_a_product_of_bfloat16_blocks(self):
        @triton.jit
        def product(x, out):
            i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            tl.store(out + i, tl.dot(tl.load(x + i), tl.load(x + i)))

        x, out = samples(16, 16).bfloat16(), torch.empty(16, 16)
        run(product, x, out)
        torch.testing.assert_close(out, x.float() @ x.float())


class Libdevice(unittest.TestCase):
    def compare(self, name, expected, *operands):
        with self.subTest(name, dtype=operands[0].dtype):

            def function(*blocks):
                return getattr(libdevice, name)(*blocks[: len(operands)])

            actual = elementwise(function, *operands, dtype=expected.dtype)
            torch.testing.assert_close(actual, expected, equal_nan=True)

    def test_each_function_that_inductor_calls(self):
        unary = """acos acosh asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1
        floor lgamma log log10 log1p log2 rsqrt sin sinh sqrt tan tanh trunc"""
        renamed = {
            "nearbyint": torch.round,
            "rcp_rn": torch.reciprocal,
            "erfcx": torch.special.erfcx,
            "cyl_bessel_i0": torch.special.i0,
            "cyl_bessel_i1": torch.special.i1,
            "j0": torch.special.bessel_j0,
            "y1": torch.special.bessel_y1,
        }
        for dtype in (torch.float32, torch.float64):
            x = torch.cat([samples(54) * 2, torch.tensor([0.5, 2.5, *SPECIAL])]).to(dtype)
            y = x.roll(3)
            for name in unary.split():
                self.compare(name, getattr(torch, name)(x), x)
            for name, function in renamed.items():
                self.compare(name, function(x), x)
            for name in ("atan2", "copysign", "fmod", "hypot", "nextafter", "pow"):
                self.compare(name, getattr(torch, name)(x, y), x, y)
            for name in ("isinf", "isnan", "signbit"):
                self.compare(name, getattr(torch, name)(x).int(), x)
            finite, exponents = x[:32] * 9, torch.arange(-16, 16, dtype=torch.int32)
            self.compare("mul_rn", x * y, x, y)
            self.compare("llrint", finite.round().long(), finite)
            self.compare("ilogb", finite.frexp().exponent - 1, finite)
            self.compare("ldexp", finite.ldexp(exponents), finite, exponents)
            self.compare("pow", finite.pow(exponents), finite, exponents)

    def test_fma_rounds_once(self):
        x = torch.full((2,), 1 + 2.0**-12)
        for fma in (lambda a, b: libdevice.fma(a, a, b), lambda a, b: tl.fma(a, a, b)):
            assert_same(elementwise(fma, x, -x * x), torch.full((2,), 2.0**-24))

    def test_it_refuses_the_types_that_the_real_one_refuses(self):
        with self.assertRaises((KeyError, ValueError)):
            elementwise(lambda a, _: libdevice.tanh(a), samples(4).half())


@triton.jit
def along(x, out, F: tl.constexpr, AXIS: tl.constexpr, SCANS: tl.constexpr):
    i = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    result = F(tl.load(x + tl.program_id(0) * 256 + i), AXIS)
    if not SCANS:
        result = tl.broadcast_to(tl.expand_dims(result, AXIS), (8, 32))
    tl.store(out + tl.program_id(0) * 256 + i, result.to(out.dtype.element_ty))


@triton.jit
def argmax(block, axis: tl.constexpr):
    index = tl.arange(0, 8)[:, None] if axis == 0 else tl.arange(0, 32)[None, :]
    return triton_helpers.max_with_index(block, tl.broadcast_to(index, (8, 32)), axis)[1]


@triton.jit
def variance(block, axis: tl.constexpr):
    zeros = tl.zeros_like(block)
    _, squares, count = triton_helpers.welford(block, zeros, zeros + 1, axis)
    return squares / count


@triton.jit
def keep_earlier(earlier, later):
    return earlier


class Reductions(unittest.TestCase):
    def compare(self, function, reference, x, scans=False):
        for axis in (0, 1):
            expected = reference(x, axis + 1)
            expected = expected if scans else expected.unsqueeze(axis + 1).expand_as(x)
            out = torch.empty(x.shape, dtype=expected.dtype)
            run(along, x, out, blocks=2, F=function, AXIS=axis, SCANS=scans)
            torch.testing.assert_close(out, expected, equal_nan=True)

    def test_sums_products_and_variances(self):
        x = samples(2, 8, 32)
        self.compare(tl.sum, torch.sum, x)
        self.compare(tl.sum, torch.sum, (x * 1e15).long())
        self.compare(triton_helpers.prod, torch.prod, x)
        self.compare(variance, lambda t, dim: t.var(dim, correction=0), x + 5)

    def test_extremes_propagate_nan_and_ties_go_to_the_first_index(self):
        x = samples(2, 8, 32).round()
        x[:, 3, 7] = math.nan
        self.compare(triton_helpers.max2, torch.amax, x)
        self.compare(triton_helpers.min2, torch.amin, x)
        self.compare(argmax, torch.argmax, x)

    def test_scans_in_both_directions_keep_the_order_of_their_operands(self):
        def scan(function, reference):
            self.compare(function, reference, samples(2, 8, 32), scans=True)

        scan(tl.cumsum, torch.cumsum)
        scan(
            lambda block, axis: tl.cumsum(block, axis, reverse=True),
            lambda t, dim: t.flip(dim).cumsum(dim).flip(dim),
        )
        scan(
            lambda block, axis: tl.associative_scan(block, axis, keep_earlier),
            lambda t, dim: t.narrow(dim, 0, 1).expand_as(t),
        )


@triton.jit
def scatter_add(index, values, out):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.atomic_add(out + tl.load(index + i), tl.load(values + i), i != 5, sem="relaxed")


class Atomics(unittest.TestCase):
    def test_lanes_with_one_address_are_added_in_turn_and_masked_ones_are_not(self):
        index = (samples(64).abs() * 3).long() % 4
        for dtype in [*FLOATS, torch.int32]:
            with self.subTest(dtype=dtype):
                values = (samples(64) * 50).to(dtype)
                out, expected = torch.zeros(2, 4, dtype=dtype)
                for lane in set(range(64)) - {5}:
                    expected[index[lane]] += values[lane]
                run(scatter_add, index, values, out, blocks=2)
                assert_same(out, expected)


class Bounds(unittest.TestCase):
    def test_a_store_or_an_atomic_past_the_end_is_an_error(self):
        with self.assertRaisesRegex(KernelError, "writes outside"):
            run(apply, samples(8), samples(8), torch.empty(7), F=lambda a, _: a, N=8)
        with self.assertRaisesRegex(KernelError, "writes outside"):
            run(scatter_add, torch.full((32,), -(10**9)), samples(32), torch.zeros(4))

    def test_a_load_past_the_end_gives_nan(self):
        out = torch.empty(8)
        run(apply, torch.ones(7), samples(8), out, F=lambda a, _: a, N=8)
        assert_same(out, torch.tensor([1.0] * 7 + [math.nan]))


class Tapes(unittest.TestCase):
    def test_a_branch_on_the_block_or_on_data_is_taken_anew_each_time(self):
        @triton.jit
        def branching(x, out):
            i = tl.program_id(0)
            value = tl.load(x + i)
            if i == 1:
                value = value * 10
            if value > 2:
                value = value + 100
            tl.store(out + i, value)

        out = torch.empty(4)
        run(branching, torch.tensor([1.0, 1.0, 3.0, 2.0]), out, blocks=4)
        self.assertEqual(out.tolist(), [1, 110, 103, 2])

    def test_a_later_launch_reads_its_own_tensors(self):
        def double(a, _):
            return a * 2

        for x in (samples(8), samples(8) + 1):
            assert_same(elementwise(double, x), x * 2)


if __name__ == "__main__":
    unittest.main()
