"""Tests `gradiff check`'s verdicts: no false alarms, no excused bugs, and accurate explanations."""

import textwrap
import unittest

from support import ROOT, CommandTest

REPORTS = ROOT / "tests" / "reports"

# The scripts in this file plant their faults through custom torch.compile backends.
PRELUDE = """\
import torch

def changing(change):
    return lambda graph, _: lambda *inputs: [change(t) for t in graph(*inputs)]

rounding = changing(lambda t: t * (1 + 2**-23))
"""


class ScriptTest(CommandTest):
    def check(self, body, *options, status):
        script = self.write("script.py", PRELUDE + textwrap.dedent(body))
        return self.json("check", script, *options, status=status)

    def assert_says(self, report, *phrases):
        for phrase in phrases:
            self.assertIn(phrase, " ".join(report["explanation"] + report["notes"]))


class HealthyScripts(ScriptTest):
    def test_a_compiled_optimizer(self):
        script = REPORTS / "control_compiled_adam.py"
        report = self.json("check", script, "--backend=aot_eager", status=0)
        self.assertEqual(report["verdict"], "rounding")

    def test_numbers_that_python_computes_from_tensors(self):
        report = self.check(
            """
            import math, time
            log = {"total": 0.0, "lines": []}
            describe = torch.compiler.disable(lambda number: f"{number:.9f}")
            @torch.compile(backend=rounding)
            def step(x):
                loss = (x.exp().sum() - 64).item()
                log["total"] += math.exp(loss)
                log["lines"].append(describe(loss))
                log["time"] = time.time()
                return x * (1 / loss), loss * 2
            losses = torch.tensor([step(torch.randn(64) / 100)[1] for _ in range(2)])
            """,
            status=0,
        )
        self.assertEqual(report["verdict"], "rounding")
        self.assert_says(report, "leaving out 2 that eager does not repeat", "largest difference")

    def test_globals_that_are_awkward_to_look_at_and_a_queue_that_a_step_waits_for(self):
        report = self.check(
            """
            import queue, threading, weakref
            gone = weakref.proxy(torch.nn.Identity())
            edges = torch.sparse_coo_tensor(torch.zeros(2, 9), torch.ones(9), (10**6, 10**6))
            batches = queue.Queue(1)
            threading.Thread(target=lambda: [batches.put(torch.ones(2)) for _ in range(3)]).start()
            take = torch.compiler.disable(lambda: sum(batches.get() for _ in range(3)))
            torch.compile(lambda x: take() * x, backend="eager")(torch.ones(2))
            """,
            status=0,
        )
        self.assertEqual(report["verdict"], "agree")

    def test_a_fake_kernel_with_side_effects(self):
        report = self.check(
            """
            traced = []
            @torch.library.custom_op("ours::double", mutates_args=())
            def double(x: torch.Tensor) -> torch.Tensor:
                return x * 2
            @double.register_fake
            def _(x):
                traced.append(x.dim())
                return torch.empty_like(x)
            torch.compile(lambda x: double(x), backend="aot_eager")(torch.ones(3))
            """,
            status=0,
        )
        self.assertEqual(report["verdict"], "agree")

    def test_threads_that_start_together_and_a_pool(self):
        report = self.check(
            """
            import concurrent.futures, threading
            f = torch.compile(lambda x: x.sin(), backend=rounding)
            results, barrier = torch.zeros(3, 8), threading.Barrier(3)
            def serve(index):
                x = torch.randn(8)
                barrier.wait()
                for _ in range(2):
                    results[index] += f(x)
            with concurrent.futures.ThreadPoolExecutor(2) as pool:
                list(pool.map(lambda size: f(torch.randn(size)), [8] * 4))
            for index in range(3):
                threading.Thread(target=serve, args=(index,)).start()
            """,
            status=0,
        )
        self.assertEqual((report["verdict"], report["steps"]), ("rounding", 11))

    def test_sparse_gradients_a_single_strided_element_and_a_transform(self):
        report = self.check(
            """
            f = torch.compile(lambda x: x.sin() * 3, backend=rounding)
            f(torch.randn(1, 4)[:, 0])
            embedding = torch.nn.Embedding(10, 16, sparse=True)
            for _ in range(2):
                f(embedding(torch.tensor([1, 2, 2]))).softmax(-1).var().backward()
            torch.func.grad(lambda x: x.cos().sum())(f(torch.randn(3)))
            """,
            status=0,
        )
        self.assertEqual(report["verdict"], "rounding")

    def test_an_op_that_the_float64_runs_cannot_follow_is_named(self):
        report = self.check(
            """
            y = torch.compile(lambda x: x.exp(), backend=rounding)(torch.randn(99))
            low_bits = y.view(torch.int32) & 255
            """,
            status=4,
        )
        self.assertIn("cannot follow aten.view.dtype", report["reason"])

    def test_a_matrix_that_is_singular_by_rounding(self):
        report = self.check(
            """
            x = torch.tensor([[1.0, 1.0], [1.0, 1 + 2**-23]])
            def singular(graph, _):
                return lambda x: graph(x.round())
            torch.compile(lambda x: torch.linalg.inv(x), backend=singular)(x)
            """,
            status=4,
        )
        self.assertIn("ill-conditioned", report["reason"])


class Bugs(ScriptTest):
    def test_a_lost_tangent(self):
        report = self.check(
            """
            from torch.autograd import forward_ad
            primal = changing(lambda t: forward_ad.unpack_dual(t).primal)
            f = torch.compile(lambda x: forward_ad.make_dual(x, x + 1) * 2, backend=primal)
            with forward_ad.dual_level():
                f(torch.ones(3))
            """,
            status=1,
        )
        self.assertIn("the tangent of the result", report["reason"])

    def test_wrong_python_state(self):
        report = self.check(
            """
            class Meter:
                def __init__(self):
                    self.sums = {"loss": [0.0]}
            meter = Meter()
            @torch.compile(backend=changing(lambda t: t * 2))
            def step(x):
                meter.sums["loss"][0] += x.sum().item()
            step(torch.ones(3))
            """,
            status=1,
        )
        self.assertEqual(report["kind"], "state")
        self.assert_says(report, "meter.sums['loss'][0] after the call", "is 3.0 in eager, but 6.0")

    def test_an_ordered_dict_in_the_wrong_order(self):
        report = self.check(
            """
            import collections
            cache = collections.OrderedDict(a=1, b=2)
            @torch.compile(backend="eager")
            def step(x):
                if not torch.compiler.is_compiling():
                    cache.move_to_end("a")
                return x + 1
            step(torch.ones(3))
            """,
            status=1,
        )
        self.assert_says(report, "[('b', 2), ('a', 1)]) in eager", "[('a', 1), ('b', 2)]")

    def test_a_list_in_place_of_a_tuple(self):
        report = self.check(
            """
            step = lambda x: [x + 1] if torch.compiler.is_compiling() else (x + 1,)
            torch.compile(step, backend="eager")(torch.ones(3))
            """,
            status=1,
        )
        self.assert_says(report, "(tensor(...),) in eager", "[tensor(...)]")

    def test_a_copy_of_a_compiled_module_behind_a_name_that_is_used_twice(self):
        report = self.check(
            """
            import copy
            def steeper(graph, _):
                return lambda *inputs: [t + (t - t.detach()) for t in graph(*inputs)]
            def step(model):
                model(torch.ones(2)).sum().backward()
            def main():
                model = torch.compile(torch.nn.Sequential(torch.nn.Linear(2, 2)), backend=steeper)
                step(copy.deepcopy(model))
            main()
            """,
            status=1,
        )
        self.assertEqual(report["tensor"], "model.0.weight.grad")

    def test_a_wrong_distribution(self):
        report = self.check(
            """
            make = lambda x: torch.distributions.Normal(x + 1, 1.0, validate_args=False)
            torch.compile(make, backend=changing(lambda t: t + 100))(torch.ones(2))
            """,
            status=1,
        )
        self.assertEqual(report["kind"], "value")

    def test_an_assertion_in_a_thread(self):
        report = self.check(
            """
            import threading
            f = torch.compile(lambda x: x + 1, backend=changing(lambda t: t.mT.contiguous().mT))
            def serve():
                assert f(torch.ones(2, 2)).is_contiguous()
            threading.Thread(target=serve).start()
            """,
            status=1,
        )
        self.assert_says(report, "own check at line 11")

    def test_a_late_hook_has_its_known_cause(self):
        script = REPORTS / "117758_late_forward_hook.py"
        report = self.json("check", script, "--backend=eager", status=1)
        self.assertEqual(report["causes"], ["late-module-hook"])

    def test_a_known_cause_whose_remedy_changes_the_script(self):
        report = self.json("check", REPORTS / "113718_preserve_rng_state_ignored.py", status=1)
        self.assertEqual(report["causes"], ["checkpoint-rng-state"])

    def test_an_assertion_that_rounding_does_not_explain(self):
        report = self.check(
            """
            transposed = changing(lambda t: (t * (1 + 2**-23)).mT.contiguous().mT)
            y = torch.compile(lambda x: x.sin(), backend=transposed)(torch.randn(4, 4))
            assert y.is_contiguous(), "strides"
            """,
            status=1,
        )
        self.assert_says(report, "line 10 fails only when compiled (AssertionError: strides)")

    def test_a_bug_after_an_assertion_that_rounding_does_explain(self):
        report = self.check(
            """
            x = torch.randn(64)
            assert torch.equal(torch.compile(lambda x: x.sin(), backend=rounding)(x), x.sin())
            torch.compile(lambda x: x.cos(), backend=changing(torch.neg))(x)
            """,
            status=1,
        )
        self.assertEqual((report["kind"], report["line"]), ("value", 10))

    def test_the_scripts_own_setting_is_found_among_others(self):
        report = self.check(
            """
            import torch._inductor.config as config
            config.cpp_wrapper = config.freezing = True
            f = torch.compile(lambda x: x + 1, backend=changing(lambda t: t + config.freezing))
            f(torch.ones(3))
            """,
            status=1,
        )
        self.assertEqual(report["remedies"], ["leave out torch._inductor.config.freezing = True"])

    def test_a_setting_that_the_script_makes_through_the_environment(self):
        script = self.write(
            "script.py",
            """
            import os
            os.environ["TORCHINDUCTOR_FREEZING"] = "1"
            import torch._inductor.config as config
            import torch
            def backend(graph, _):
                return lambda x: [graph(x)[0] + config.freezing]
            torch.compile(lambda x: x + 1, backend=backend)(torch.ones(3))
            """,
        )
        report = self.json("check", script, status=1)
        self.assertEqual(report["remedies"], ["leave out torch._inductor.config.freezing = True"])

    def test_a_crash_where_eager_raises(self):
        report = self.check(
            """
            import os
            f = torch.compile(lambda x, i: x[i], backend=lambda *_: lambda *_: os.abort())
            f(torch.ones(3), torch.tensor([9]))
            """,
            status=1,
        )
        self.assert_says(report, "dies with SIGABRT; eager raises IndexError")


class Untested(ScriptTest):
    def test_a_script_that_dies_after_its_warm_up(self):
        report = self.check(
            """
            torch.compile(lambda x: x * 2, backend="eager")(torch.ones(3))
            torch.load("missing-data.pt")
            """,
            status=4,
        )
        self.assert_says(report, "fails on both sides at line 9", "missing-data.pt")

    def test_not_compiled_says_why(self):
        report = self.check(
            """
            torch.compiler.set_stance("force_eager")
            torch.compile(lambda x: x * 2, backend="eager")(torch.ones(3))
            """,
            status=4,
        )
        self.assertEqual(report["verdict"], "not_compiled")
        self.assertIn('set_stance("force_eager") is in effect', report["reason"])


class AsPython(ScriptTest):
    def test_a_module_that_reads_its_input_and_exits_hard(self):
        (self.folder / "package").mkdir()
        self.write("package/__init__.py", "SCALE = 3\n")
        body = """
            import os, sys
            from . import SCALE
            assert sys.argv[1:] == ["-m"] and __name__ == "__main__"
            torch.compile(lambda x: x * SCALE, backend=rounding)(torch.ones(int(input())))
            assert sys.stdin.read() == "rest"
            os._exit(0)
            """
        self.write("package/__main__.py", PRELUDE + textwrap.dedent(body))
        report = self.json("check", "-m", "package", "--", "-m", status=0, stdin="5\nrest")
        self.assertEqual(report["verdict"], "rounding")

    def test_a_script_from_standard_input_shows_its_argparse_error(self):
        source = textwrap.dedent("""
            import argparse
            print("starting")
            parser = argparse.ArgumentParser()
            parser.add_argument("--learning-rate", required=True)
            parser.parse_args()
            """)
        report = self.json("check", "-", status=2, stdin=source)
        self.assertIn("arguments are required: --learning-rate", report["reason"])

    def test_a_file_name_is_no_module(self):
        self.assertIn("a module's name", self.json("check", "-m", "train.py", status=2)["error"])


if __name__ == "__main__":
    unittest.main()
