"""The checks of custom ops must catch each kind of fault, and pass ops that are merely awkward."""

import itertools
import random
import unittest

import torch
import torch.nn.functional as F

from gradiff_worker.custom_ops.backward_check import check_backward
from gradiff_worker.custom_ops.calls import Call
from gradiff_worker.custom_ops.drawing import Drawer
from gradiff_worker.custom_ops.schema_checks import check_aliases, check_fake, check_writes

_numbers = itertools.count()
_library = torch.library.Library("checked", "FRAGMENT")


def define(kernel, fake=None, schema="(Tensor x) -> Tensor"):
    name = f"op{next(_numbers)}"
    _library.define(name + schema)
    _library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"checked::{name}", fake or kernel, lib=_library)
    return getattr(torch.ops.checked, name).default


def differentiable(kernel, backward=None):
    """Defines an op with this backward, or else with the one that autograd gives `kernel`."""

    def own_backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return backward(x, grad) if backward else torch.func.vjp(kernel, x)[1](grad)

    op = define(kernel)
    torch.library.register_autograd(
        op, own_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    return op


def operands():
    """Yields plain, tied, tiny and large tensors."""
    torch.manual_seed(0)
    for shape in ([3], [4, 5], [2, 3, 17]):
        normal = torch.randn(shape)
        yield from (normal, normal * 0.02, normal * 30, normal.round(), (normal * 2).round() / 2)


def faults(op):
    return [fault for x in operands() if (fault := check_backward(Call(op, {"x": x})))]


class Backward(unittest.TestCase):
    def test_kinks_ties_jumps_and_low_precision_raise_no_alarm(self):
        weight = torch.tensor([[1.0, -2.0], [0.5, 1.0]], dtype=torch.float64)
        kernels = {
            "a kink at 0": torch.relu,
            "ties that share a gradient": lambda x: x.amax(-1),
            "ties of which one gets it": lambda x: x.median(-1)[0],
            "two kinks in a sum": lambda x: x.clamp(-1, 1).sum(),
            "two layers": lambda x: F.linear(x[..., :2], weight).relu() @ weight,
            "ties of magnitudes": lambda x: x / x.abs().amax(),
            "jumps": torch.floor,
            "a domain": torch.log,
            "fast waves": lambda x: (x * 50).sin(),
            "float32 inside": lambda x: (x.float() + 100).sum(-1).sub(100 * x.shape[-1]).double(),
            "bfloat16 inside": lambda x: x.bfloat16().tanh().double(),
        }
        for name, kernel in kernels.items():
            with self.subTest(name):
                self.assertEqual(faults(differentiable(kernel)), [])

    def test_a_term_that_is_two_percent_off_is_caught(self):
        def backward(x, grad):
            return grad * x.sigmoid() * (1 + 1.02 * x * (1 - x.sigmoid()))

        found = faults(differentiable(F.silu, backward))
        self.assertIn("finite differences", found[0])
        self.assertNotIn("equal elements", found[0])

    def test_a_gradient_that_each_tied_element_gets_in_full_is_caught(self):
        op = differentiable(lambda x: x.amax(), lambda x, grad: grad * (x == x.amax()))
        self.assertEqual(check_backward(Call(op, {"x": torch.tensor([1.0, 2.0, 0.5])})), "")
        tied = Call(op, {"x": torch.tensor([2.0, 2.0, 0.5])})
        self.assertIn("agree once equal elements", check_backward(tied))

    def test_a_gradient_where_the_op_is_constant_is_caught(self):
        self.assertTrue(faults(differentiable(torch.relu, lambda x, grad: grad.clone())))

    def test_an_op_with_a_domain_and_a_nan_gradient_are_checked(self):
        self.assertIn(
            "finite", faults(differentiable(torch.log, lambda x, grad: 1.1 * grad / x))[0]
        )
        self.assertIn("nan", faults(differentiable(torch.sin, lambda x, grad: grad * torch.nan))[0])

    def test_an_extra_result_may_be_treated_as_a_constant(self):
        op = define(lambda x: (x.sin(), x.mean()), schema="(Tensor x) -> (Tensor, Tensor)")
        torch.library.register_autograd(
            op,
            lambda ctx, grad, _: grad * ctx.saved_tensors[0].cos(),
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
        )
        self.assertEqual(faults(op), [])

    def test_a_backward_need_not_support_float64(self):
        def backward(x, grad):
            assert x.dtype == torch.float32
            return grad * x.cos()

        self.assertEqual(faults(differentiable(torch.sin, backward)), [])

    def test_a_backward_that_raises_is_reported(self):
        self.assertIn(
            "raises ZeroDivisionError", faults(differentiable(torch.sin, lambda *_: 1 / 0))[0]
        )


class Schema(unittest.TestCase):
    def test_only_an_undeclared_write_is_a_fault(self):
        def kernel(x):
            return x.abs_().sum()

        x = torch.tensor([-1.0, torch.nan])
        self.assertIn("`x`", check_writes(Call(define(kernel), {"x": x})))
        declared = define(kernel, schema="(Tensor(a!) x) -> Tensor")
        self.assertEqual(check_writes(Call(declared, {"x": x})), "")
        self.assertEqual(x[0], -1)

    def test_operands_of_any_layout_can_be_checked_for_writes(self):
        x = torch.randn(4, 6)
        for operand in (x[0, 0], x[:, ::2], x[:1].expand(3, 6), x[:1, 0], x[:0], x.t() > 0):
            self.assertEqual(check_writes(Call(define(torch.clone), {"x": operand})), "")

    def test_an_alias_is_caught_on_the_layouts_that_have_it(self):
        op, x = define(lambda x: x.reshape(-1)), torch.randn(2, 3)
        self.assertIn("memory of its argument `x`", check_aliases(Call(op, {"x": x})))
        self.assertEqual(check_aliases(Call(op, {"x": x.t()})), "")

    def test_a_fake_kernel_must_match_in_dtype_shape_and_strides_that_matter(self):
        def fault(fake, x):
            return check_fake(Call(define(torch.sin, fake), {"x": x}))

        x = torch.randn(2, 3).t()
        self.assertIn("dtype", fault(lambda x: x.double(), x))
        self.assertIn("shape", fault(lambda x: x.sum(), x))
        self.assertIn("strides [2, 1]", fault(lambda x: x.new_empty(x.shape), x))
        self.assertEqual(fault(lambda x: x.new_empty(x.shape), torch.randn(1, 3).t()), "")
        self.assertEqual(fault(torch.empty_like, x), "")

    def test_a_fake_kernel_may_leave_a_size_open(self):
        def fake(x):
            return x.new_empty(torch.library.get_ctx().new_dynamic_size())

        self.assertEqual(
            check_fake(Call(define(lambda x: x[x > 0], fake), {"x": torch.ones(3)})), ""
        )

    def test_arguments_are_drawn_for_each_common_type(self):
        schema = torch._C.parse_schema(
            "f(Tensor[] a, Tensor? b, SymInt c, int[] d, float e, bool f, Scalar g, ScalarType h, "
            "str i='x') -> Tensor"
        )
        drawn = Drawer(random.Random(0), "cpu", 0).arguments(schema)
        self.assertEqual(list(drawn), list("abcdefgh"))


if __name__ == "__main__":
    unittest.main()
