"""`gradiff check` judges ordinary scripts, and reports those that it cannot run."""

import os
import textwrap
import unittest
from unittest import mock

from support import ROOT, CommandTest

REPORTS = ROOT / "tests" / "reports"

# The scripts in this file plant their faults through custom torch.compile backends.
PRELUDE = """\
import sys
import torch

def off_by(factor):
    return lambda graph, _: lambda *inputs: [t * factor for t in graph(*inputs)]
"""


class Check(CommandTest):
    def check(self, body, *options, status):
        script = self.write("script.py", PRELUDE + textwrap.dedent(body))
        return self.json("check", script, *options, status=status)

    def test_explains_the_float32_region_inside_autocast(self):
        report = self.json("check", REPORTS / "179804_fp32_island_backward.py", status=1)
        self.assertEqual(report["causes"], ["backward-autocast-assumption"])
        self.assertEqual((report["tensor"], report["first_backend"]), ("x.grad", "aot_eager"))
        words = " ".join(report["explanation"])
        self.assertIn("bfloat16 precision where eager's have float32", words)
        self.assertIn('backward_pass_autocast = "off"', words)

    def test_calls_the_convolution_rounding(self):
        report = self.json("check", REPORTS / "178247_conv2d_summation_order.py", status=0)
        self.assertIn(report["verdict"], ("rounding", "agree"))

    def test_sees_state_that_a_call_leaks(self):
        report = self.check(
            """
            def leaky(graph, _):
                return lambda *xs: (torch.set_autocast_dtype("cpu", torch.half), graph(*xs))[1]
            torch.compile(lambda x: x + 1, backend=leaky)(torch.ones(2))
            """,
            status=1,
        )
        self.assertEqual(report["kind"], "state")

    def test_goes_past_the_scripts_own_comparisons(self):
        self.write("size.txt", "64")
        report = self.check(
            """
            import pathlib
            assert __name__ == "__main__" and sys.argv[1:] == ["--json", "a b"]
            x = torch.randn(int(pathlib.Path(__file__).with_name("size.txt").read_text()))
            f = lambda x: x.sin() * 3
            compiled = torch.compile(f, backend=off_by(1 + 2**-23))(x)
            torch.testing.assert_close(compiled, f(x), rtol=0, atol=0)
            difference = (compiled - f(x)).abs().max()
            assert difference == 0
            """,
            "--",
            "--json",
            "a b",
            status=0,
        )
        self.assertEqual(report["verdict"], "rounding")
        self.assertIn("own check at line 12 fails", report["notes"][0])

    def test_finds_one_wrong_element_in_a_late_step(self):
        report = self.check(
            """
            calls = []
            def spoils_the_third(graph, _):
                def run(*inputs):
                    results = graph(*inputs)
                    calls.append(1)
                    results[0].data[123, 45] *= 1.01 if len(calls) == 3 else 1
                    return results
                return run
            def main():
                layer = torch.nn.Linear(64, 64)
                model = torch.compile(lambda x: layer(x) + 1, backend=spoils_the_third)
                optimizer = torch.optim.Adam(layer.parameters())
                for _ in range(4):
                    optimizer.zero_grad()
                    model(torch.randn(2000, 64)).square().mean().backward()
                    optimizer.step()
            main()
            """,
            status=1,
        )
        self.assertIn("(call 3)", report["tensor"])
        self.assertIn("in 1 of 128000 elements", report["reason"])

    def test_rounding_does_not_compound_through_an_optimizer(self):
        report = self.check(
            """
            from torch import nn
            class Net(nn.Sequential):
                def forward(self, x):
                    return super().forward(x).sum(1)
            net = Net(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(),
                      nn.Dropout(0.1), nn.Linear(16, 4))
            net.compile(backend="aot_eager_decomp_partition")
            optimizer = torch.optim.Adam(net.parameters(), lr=0.5)
            for _ in range(8):
                optimizer.zero_grad()
                with torch.autocast("cpu"):
                    loss = net(torch.randn(32, 8)).float().square().mean()
                loss.backward()
                optimizer.step()
            """,
            status=0,
        )
        self.assertEqual((report["verdict"], report["steps"]), ("rounding", 17))

    def test_sees_a_write_that_is_lost(self):
        report = self.check(
            """
            def on_copies(graph, _):
                return lambda *inputs: graph(*(t.clone() for t in inputs))
            torch.compile(lambda x: x.mul_(2) + 1, backend=on_copies)(torch.ones(3))
            """,
            status=1,
        )
        self.assertIn("argument 0", report["tensor"])

    def test_covers_compiled_autograd(self):
        report = self.check(
            """
            x = torch.randn(4, requires_grad=True)
            loss = x.sin().sum()
            def doubled(graph, _):
                return lambda *inputs: [t * 2 if torch.is_tensor(t) else t for t in graph(*inputs)]
            with torch._dynamo.compiled_autograd._enable(torch.compile(backend=doubled)):
                loss.backward()
            """,
            status=1,
        )
        self.assertEqual(report["tensor"], "x.grad")

    def test_cannot_tell_when_eager_disagrees_with_itself(self):
        report = self.check(
            """
            import os
            x = torch.tensor([float(byte) for byte in os.urandom(32)])
            torch.compile(lambda x: x + 1, backend="eager")(x)
            """,
            status=4,
        )
        self.assertEqual(report["verdict"], "inconclusive")


class BadScripts(CommandTest):
    def check(self, body, *options, status):
        return self.json(
            "check", self.write("script.py", "import torch\n" + body), *options, status=status
        )

    def test_a_syntax_error(self):
        self.assertIn("script.py:2:", self.check("def (", status=2)["error"])

    def test_a_failure_before_any_compiled_call(self):
        report = self.check("open('missing')", status=2)
        self.assertEqual(report["verdict"], "invalid")
        self.assertIn("line 2: FileNotFoundError", report["reason"])

    def test_nothing_compiled(self):
        self.assertEqual(
            self.check("torch.compile(torch.sin)", status=4)["verdict"], "not_compiled"
        )

    def test_calls_past_the_recompile_limit(self):
        body = (
            "f = torch.compile(lambda x: x + 1, backend='eager', dynamic=False)\n"
            "for n in range(2, 13): f(torch.ones(n))"
        )
        self.assertIn("recompile limit", self.check(body, status=4)["reason"])

    def test_a_missing_gpu(self):
        with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
            self.assertIn(
                "needs a GPU at line 2", self.check("torch.ones(2).cuda()", status=3)["error"]
            )

    def test_a_hang(self):
        report = self.check("while True: pass", "--timeout", 2, status=4)
        self.assertIn("hangs in eager", report["reason"])

    def test_too_much_memory(self):
        body = "import time\nx = torch.ones(2**29)\ntime.sleep(30)"
        self.assertIn("MB of memory", self.check(body, "--memory", 1.5, status=4)["reason"])

    def test_a_crash_when_compiled(self):
        body = "import os\ntorch.compile(lambda x: -x, backend=lambda *_: os.abort())(torch.eye(2))"
        report = self.check(body, status=1)
        self.assertEqual(report["kind"], "crash")
        self.assertIn("SIGABRT", report["reason"])


if __name__ == "__main__":
    unittest.main()
