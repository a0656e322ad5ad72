"""Tests the options of `gradiff fuzz` that aim a campaign, and `gradiff coverage`."""

import json
import sys
import unittest
from pathlib import Path

from cases import AGREES

from support import CommandTest

REJECTED = """\
    gradiff 1
    x = tensor(f32, [3], normal, requires_grad)
    def f(a) compile {
      b = relu(a)
      return b
    }
    y = f(x)
    no_grad {
      mul_(y, 2)
    }
    loss = sum(y)
    backward(loss)
"""
FOCUS = "torch/_functorch/_aot_autograd/graph_compile.py"


class Aiming(CommandTest):
    def test_an_error_that_only_eager_raises_is_a_finding_of_its_own_kind(self):
        options = ("--corpus", self.write("a.prog", REJECTED), "--runs=1", "--jobs=1", "--out=out")
        (finding,) = self.json("fuzz", "--backend=inductor", *options, status=0)["findings"]
        self.assertEqual(finding["kind"], "missing_error")
        repro = self.folder / "out" / "findings" / finding["id"] / "repro.py"
        self.assertEqual(self.python(repro).returncode, 1)
        self.assertEqual(self.python(repro, TORCHDYNAMO_DISABLE="1").returncode, 0)

    def test_all_leaves_out_the_backends_that_do_not_work(self):
        options = (
            "--config=cpp.cxx=/nonexistent",
            "--runs=0",
            "--jobs=1",
            "--device=cpu",
            "--json",
        )
        result = self.gradiff("fuzz", "--backend=all", *options, status=0)
        backends = json.loads(result.stdout)["backends"]
        self.assertEqual(backends[:3], ["eager", "aot_eager", "aot_eager_decomp_partition"])
        self.assertNotIn("inductor", backends)
        self.assertIn("inductor is left out", result.stderr)
        self.gradiff("replay", "--backend=all", self.write("a.prog", AGREES), status=2)

    @unittest.skipIf(sys.version_info < (3, 12), "tracing lines needs Python 3.12")
    def test_focus_and_coverage_name_the_same_lines(self):
        options = ("--corpus", self.write("a.prog", AGREES), "--runs=1", "--jobs=1", "--out=out")
        result = self.gradiff("fuzz", "--focus", FOCUS, "--json", *options, status=0)
        focus = json.loads(result.stdout)["focus"]
        self.assertTrue(0 < focus["reached"] < focus["lines"])
        self.assertIn("not reached: ", result.stderr)
        reached = focus["files"][FOCUS]["reached"]
        records = Path(self.folder, "out", "coverage").iterdir()
        (stored,) = (each for each in records if not each.name.startswith("files-"))
        self.assertEqual(sorted(json.loads(stored.read_text())["files"][FOCUS]), reached)
        coverage = self.json("coverage", "out", status=0)
        self.assertEqual(coverage["files"][FOCUS], focus["files"][FOCUS])


if __name__ == "__main__":
    unittest.main()
