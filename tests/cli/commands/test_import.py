"""`--import` lets users test their own backends and custom ops. The faults here are planted."""

import json
import os
import re
import unittest
from unittest import mock

from support import ROOT, CommandTest

MY_OPS = ROOT / "examples" / "my_ops.py"
MY_BACKEND = ROOT / "examples" / "my_backend.py"
SUB = """gradiff 1
x = tensor(f32, [4], normal, seed=1)
y = tensor(f32, [4], normal, seed=2)
def f(a, b) compile {
  c = sub(a, b, alpha=2)
  d = tanh(c)
  return d
}
z = f(x, y)
"""


class CustomOps(CommandTest):
    @mock.patch.dict(os.environ, MY_OPS_FAULTS="strides,write,ties")
    def test_each_fault_is_found_and_blamed_on_its_op(self):
        search = ["--ops", "custom,transpose", "--features", "layout", "--runs", 30, "--seed", 1]
        report = self.json("fuzz", "--import", MY_OPS, *search, "--jobs", 1, status=0)
        findings = {each["title"]: each for each in report["findings"]}
        self.assertEqual(
            sorted(findings),
            [
                "Undeclared write in `my_ops::clipped_total` (custom op)",
                "Wrong backward of `my_ops::larger` (custom op)",
                "Wrong fake kernel of `my_ops::swish` (custom op)",
            ],
        )
        for finding in findings.values():
            self.assertEqual(finding["stage"], "custom_op")
            self.assertLessEqual(finding["op_count"], 3)
        wrong_backward = findings["Wrong backward of `my_ops::larger` (custom op)"]
        folder = self.folder / "gradiff-out" / "findings" / wrong_backward["id"]
        self.assertIn("finite differences", self.python(folder / "repro.py").stdout)
        self.assertFalse((folder / "issue.md").exists())

        self.assertIn("--import", self.gradiff("replay", "gradiff-out", status=2).stderr)
        with mock.patch.dict(os.environ, MY_OPS_FAULTS=""):
            fixed = self.json("replay", "gradiff-out", "--import", MY_OPS, status=1)
        self.assertEqual([case["verdict"] for case in fixed["cases"]], ["agree"] * 3)

    def test_a_file_cannot_call_an_op_that_only_pytorch_defines(self):
        library = self.write("library.py", "import torch.ao.quantization.fx._decomposed\n")
        call = "torch.ops.quantized_decomposed.convert_element_type.no_fuse(a, torch.float32)"
        program = self.write("case.prog", SUB.replace("tanh(c)", call + " -> f32[4]"))
        report = self.json("replay", program, "--import", library, status=4)
        self.assertIn("no --import defines", report["cases"][0]["reason"])


class Backends(CommandTest):
    @mock.patch.dict(os.environ, MY_BACKEND_FAULTS="alpha")
    def test_a_fault_is_blamed_on_the_backend_and_declined_ops_are_counted(self):
        seeds = self.folder / "seeds"
        seeds.mkdir()
        self.write("seeds/sub.prog", SUB)
        self.write("seeds/sin.prog", SUB.replace("tanh", "sin"))
        backend = ["--import", MY_BACKEND, "--backend", "my_backend:backend", "--ops", "sub,tanh"]
        report = self.json("fuzz", *backend, "--corpus", seeds, "--runs", 2, "--jobs", 1, status=0)
        self.assertEqual(report["declined"], {"aten.sin": 1})
        (finding,) = report["findings"]
        self.assertEqual(finding["title"], "Wrong result of `sub` (backend my_backend:backend)")
        self.assertEqual((finding["stage"], finding["op_count"]), ("backend", 1))
        repro = self.folder / "gradiff-out" / "findings" / finding["id"] / "repro.py"
        result = self.python(repro)
        self.assertEqual((result.returncode, result.stderr.count("Traceback")), (1, 0))

    def test_programs_keep_to_the_listed_ops(self):
        options = ["--backend", "mine", "--ops", "gelu,mm", "--seed", 1, "--count", 200]
        known = {
            op["name"] for op in json.loads(self.gradiff("ops", "--json", status=0).stdout)["ops"]
        }
        text = self.gradiff("generate", *options, status=0).stdout
        self.assertEqual(set(re.findall(r"(\w+)\(", text)) & known, {"gelu", "mm"})
        self.assertIn("backward(", text)
        forward = self.gradiff("generate", *options, "--forward-only", status=0).stdout
        self.assertNotRegex(forward, r"requires_grad[,)]|backward\(|\bgrad\(")

    def test_a_backend_that_always_fails_is_not_taken_to_decline(self):
        self.write("broken.py", "def backend(graph, inputs):\n    return None + 1\n")
        result = self.gradiff("fuzz", "--backend", "broken:backend", "--jobs", 1, status=3)
        self.assertIn("TypeError: unsupported operand", result.stderr)


class DefaultDType(CommandTest):
    def test_inputs_keep_their_dtype_when_an_import_changes_the_default(self):
        module = self.write("wide.py", "import torch\ntorch.set_default_dtype(torch.float64)\n")
        program = """
            gradiff 1
            x = tensor(f32, [2], ones)
            y = tensor(f32, [2], normal, seed=1)
            z = literal(f32, [2], [0.5, 2.0])
            w = tensor(f32, [2], unit, seed=2)
            def f(a, b, c, d) compile {
              u = matmul(a, b)
              v = matmul(c, b)
              p = matmul(d, b)
              return u, v, p
            }
            u, v, p = f(x, y, z, w)
        """
        report = self.json("replay", self.write("a.prog", program), "--import", module, status=0)
        self.assertEqual(report["cases"][0]["verdict"], "agree")


class BadImports(CommandTest):
    def test_a_failed_import_shows_the_users_traceback(self):
        self.write("mine.py", "def set_up():\n    raise KeyError('no such device')\nset_up()\n")
        error = self.gradiff("fuzz", "--import", "mine.py", "--jobs", 1, status=2).stderr
        self.assertIn('mine.py", line 2, in set_up', error)
        self.assertIn("KeyError: 'no such device'", error)
        self.assertNotIn("gradiff_worker", error)

    def test_mistakes_that_need_no_pytorch_are_named(self):
        self.write("my.ops.py", "")
        for arguments, message in (
            (["--import", "missing.py"], "no such Python file"),
            (["--import", "my.ops.py"], "no other dot"),
            (["--backend", "mine:a.b"], "MODULE:ATTRIBUTE"),
            (["--ops", "mine::op"], "no --import defines the op 'mine::op'"),
        ):
            self.assertIn(message, self.gradiff("fuzz", *arguments, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
