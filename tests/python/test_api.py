"""`gradiff.check` and `gradiff.assert_same` judge a call in the caller's own process."""

import copy
import inspect
import linecache
import random
import unittest
from unittest import mock

import torch
from planted import Blocks, scaling
from torch import nn
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor

import gradiff
from gradiff_worker.replay.graphs.ops import OpTable


def line_at(origin):
    return linecache.getline(origin.file, origin.line).strip()


class Verdicts(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.x = torch.randn(16, 32, requires_grad=True)

    def test_a_healthy_function_passes_with_its_keyword_arguments(self):
        def shifted(x, *, by, mode):
            return x.sin() + by * len(mode)

        result = gradiff.check(shifted, self.x, by=2, kwargs={"mode": "a"}, backend="aot_eager")
        self.assertEqual((result.verdict, result.origin, bool(result)), ("agree", None, True))

    def test_a_wrong_gradient_fails_with_the_explanation_unless_backward_is_off(self):
        def gated(x):
            return functional.silu(x) * x

        backend = scaling(functional.silu, backward=1.001)
        with self.assertRaisesRegex(
            AssertionError, r"(?s)diverge.*gradient of argument 0.*backward of silu"
        ):
            gradiff.assert_same(gated, self.x, backend=backend)
        gradiff.assert_same(gated, self.x, backend=backend, backward=False)

    def test_what_was_not_tested_does_not_pass(self):
        self.assertEqual(
            gradiff.check(lambda x: x, self.x, backend="eager").verdict, "not_compiled"
        )
        with self.assertRaisesRegex(AssertionError, r"(?s)invalid.*cannot\s+be\s+multiplied"):
            gradiff.assert_same(lambda x: x @ x, self.x, backend="eager")

    def test_a_backward_that_fails_in_eager_too_does_not_pass(self):
        result = gradiff.check(lambda x: x.exp().add_(1), self.x, backend="eager")
        self.assertEqual(result.verdict, "invalid")

    def test_arguments_that_other_code_computed_keep_their_writes_and_their_overlap(self):
        def on_copies(graph, _):
            return lambda *inputs: graph(*(each.clone() for each in inputs))

        hidden = self.x * 1
        lost = gradiff.check(lambda h: h.mul_(2) + 1, hidden, backend=on_copies, backward=False)
        self.assertIn("argument 0", lost.reason)
        overlap = gradiff.check(
            lambda a, b: a.mul_(2).sum() + b, hidden, hidden[1], backend=on_copies
        )
        self.assertIn("the result of", overlap.reason)

    def test_a_branch_that_rounding_flips_is_no_divergence(self):
        def route(x, weight, experts):
            for _ in range(32):
                x = x.neg()
            return experts[functional.linear(x, weight).argmax(-1)] * 2

        def rounding(graph, _):
            (node,) = graph.graph.find_nodes(op="call_function", target=functional.linear)
            node.target = lambda x, weight: x @ weight.T * torch.tensor([1 + 2**-22, 1])
            return torch.fx.Interpreter(graph).run

        weight = torch.tensor([[0.25, 0.75], [0.5, 0.5 + 2**-23]])
        arguments = (torch.ones(1, 2), weight, self.x.view(2, -1))
        self.assertIn(
            gradiff.check(route, *arguments, backend=rounding).verdict, ("rounding", "inconclusive")
        )

    def test_bad_arguments_are_named(self):
        with self.assertRaisesRegex(TypeError, "compiled already"):
            gradiff.check(torch.compile(lambda x: x + 1), self.x)
        with self.assertRaisesRegex(ValueError, "lazy module"):
            gradiff.check(nn.LazyLinear(2), self.x, backend="eager")
        with self.assertRaisesRegex(TypeError, "not Tensor"):
            gradiff.check(self.x)
        with self.assertRaisesRegex(Exception, "indcutor"):
            gradiff.check(torch.sin, self.x, backend="indcutor")
        with self.assertRaisesRegex(RuntimeError, "missing.json"):
            gradiff.check(torch.sin, self.x, backend="eager", known="missing.json")

    def test_a_backend_that_raises_is_a_divergence(self):
        def refusing(graph, _):
            if any(node.target is torch.cos for node in graph.graph.nodes):
                raise NotImplementedError("no kernel for cos")
            return graph

        def wave(x):
            y = x.sin() + 1
            y = torch.cos(y)
            return y * 2

        result = gradiff.check(wave, self.x, backend=refusing)
        self.assertIn("no kernel for cos", result.reason)
        self.assertEqual(line_at(result.origin), "y = torch.cos(y)")

    def test_the_model_its_gradients_and_the_generators_are_left_as_they_were(self):
        model = nn.Sequential(nn.Linear(32, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.SiLU())
        model(self.x).sum().backward()
        pending = model(self.x).sum()
        tensors = [self.x, *model.parameters()]

        def state():
            gradients = [each.grad for each in tensors]
            return copy.deepcopy([model.state_dict(), gradients, torch.get_rng_state()])

        before, python_state = state(), random.getstate()
        result = gradiff.check(model, self.x, backend=scaling(functional.silu, forward=2))
        self.assertEqual(result.origin.module, "3")
        torch.testing.assert_close(state(), before, rtol=0, atol=0)
        self.assertEqual(random.getstate(), python_state)
        self.assertTrue(inspect.ismethod(model[3].forward))
        pending.backward()

    def test_class_attributes_slots_and_retained_gradients_are_left_as_they_were(self):
        class Counted:
            __slots__ = ("last",)
            calls = 0

            def __call__(self, x):
                Counted.calls += 1
                self.last = self.last + 1
                return x * hidden * Counted.calls * self.last

        hidden = self.x * 2
        hidden.retain_grad()
        counted = Counted()
        counted.last = 5
        gradiff.assert_same(counted, self.x, backend="eager")
        self.assertEqual((Counted.calls, counted.last, hidden.grad), (0, 5, None))

    def test_the_tensors_inside_a_wrapper_subclass_are_left_as_they_were(self):
        pair = TwoTensor(torch.ones(2), torch.ones(2))
        gradiff.check(lambda t, x: (t.add_(1), x * 2)[1], pair, self.x, backend="eager")
        self.assertEqual((pair.a.tolist(), pair.b.tolist()), ([1, 1], [1, 1]))


class Origins(unittest.TestCase):
    def check(self, model, backend):
        torch.manual_seed(0)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return gradiff.check(model, torch.randn(64, 32), backend=backend)

    def test_a_healthy_model_has_each_op_judged(self):
        result = self.check(Blocks(nn.SiLU()), "aot_eager_decomp_partition")
        self.assertEqual(result.verdict, "rounding")
        self.assertIn("judged one by one", result.notes[0])

    def test_a_model_whose_ops_cannot_be_judged_one_by_one_passes_with_a_warning(self):
        failing = mock.patch.object(OpTable, "__init__", side_effect=MemoryError("no room"))
        with failing, self.assertWarnsRegex(RuntimeWarning, "not all be judged.*no room"):
            self.assertTrue(self.check(Blocks(nn.SiLU()), "aot_eager_decomp_partition"))

    def test_an_error_of_one_percent_in_one_layer_is_found_and_worked_round(self):
        for phase in ("forward", "backward"):
            with self.subTest(phase):
                model = Blocks(nn.SiLU())
                backend = scaling(functional.silu, **{phase: 1.01})
                result = self.check(model, backend)
                origin = result.origin
                self.assertEqual((origin.module, origin.op), ("layers.3.act", "silu"))
                self.assertEqual((origin.phase, origin.confirmed), (phase, True))
                self.assertIn("self.act(", line_at(origin))
                exec("\n".join(result.workaround), {"torch": torch, "model": model})
                self.assertTrue(self.check(model, backend))

    def test_a_fault_that_needs_two_ops_is_placed_at_them(self):
        def fusing(graph, _):
            for node in graph.graph.find_nodes(op="call_function", target=torch.exp):
                if node.args[0].target is torch.neg:
                    node.args = node.args[0].args
            graph.recompile()
            return graph

        def decay(x):
            x = torch.exp(x * 0.1)
            x = torch.exp(torch.neg(x))
            return torch.neg(x + 1)

        result = gradiff.check(decay, torch.randn(8), backend=fusing)
        self.assertEqual(line_at(result.origin), "x = torch.exp(torch.neg(x))")
        self.assertIn("2 ops together", " ".join(result.explanation))

    def test_a_graph_that_differs_from_its_python_is_placed_in_its_module(self):
        class Traced(nn.Module):
            def forward(self, x):
                return x * (1.5 if torch.compiler.is_compiling() else 1.0)

        result = self.check(Blocks(Traced()), "aot_eager")
        self.assertEqual((result.origin.module, result.first_backend), ("layers.3.act", "eager"))
        self.assertIn("is_compiling", line_at(result.origin))


if __name__ == "__main__":
    unittest.main()
