"""The repro that `gradiff reduce` writes is short and shows a real PyTorch bug."""

import json
import unittest

from support import FLOAT32_REGION, ROOT, CommandTest


class Repro(CommandTest):
    def reduce(self, program, *options):
        self.json("reduce", program, "--out", "small", *options, status=0)
        return self.folder / "small" / "repro.py"

    def assert_shows_the_bug_only_when_compiled(self, repro):
        result = self.python(repro)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertNotIn("Traceback", result.stderr)
        self.assertEqual(self.python(repro, TORCHDYNAMO_DISABLE="1").returncode, 0)
        return result.stdout

    def test_is_short_and_passes_once_its_assumption_is_true(self):
        repro = self.reduce(FLOAT32_REGION)
        source = repro.read_text()
        self.assertLessEqual(len(source.splitlines()), 50)
        self.assertIn("bfloat16 precision", source)
        self.assert_shows_the_bug_only_when_compiled(repro)
        remedy = 'import torch._functorch.config as config\nconfig.backward_pass_autocast = "off"\n'
        self.assertEqual(self.python(self.write("cured.py", remedy + source)).returncode, 0)

    def test_shows_dynamos_own_comparison_on_request(self):
        repro = self.reduce(FLOAT32_REGION, "--same")
        self.assertIn("fallback_random = True", repro.read_text())
        self.assertIn("torch._dynamo.utils.same: False", self.python(repro).stdout)

    def test_names_the_decomposition_at_fault(self):
        self.reduce(ROOT / "corpus/reports/197089_std_tiny_values_grad.prog")
        finding = json.loads((self.folder / "small/finding.json").read_text())
        self.assertRegex(finding["blame"], "decomposition: .*(std|var)")

    def test_has_only_the_inputs_and_set_up_that_matter(self):
        program = (ROOT / "corpus/reports/198102_unfold_gap_write.prog").read_text()
        opaque = program.replace(
            "unfold(x, 0, 2, 4)", "torch.Tensor.unfold(x, 0, 2, 4) -> f32[3, 2]"
        )
        source = self.reduce(self.write("case.prog", opaque)).read_text()
        self.assertIn("torch.ones(10)", source)
        for needless in ("def rand", "float64)", "manual_seed", "fallback_random"):
            self.assertNotIn(needless, source)

    def test_keeps_an_exceptions_whole_message_and_traceback(self):
        self.reduce(ROOT / "corpus/findings/write_to_returned_view.prog")
        error = json.loads((self.folder / "small/finding.json").read_text())["exception"]
        self.assertIn("cloning the output of the custom Function.", error["message"])
        self.assertIn(error["message"], error["traceback"])
        self.assertNotIn("gradiff_worker", error["traceback"])
        self.assertIn(error["traceback"], (self.folder / "small/issue.md").read_text())

    def test_shows_a_gradient_that_is_none_only_when_compiled(self):
        repro = self.reduce(ROOT / "corpus/reports/132929_grad_between_outputs.prog")
        self.assertIn(
            "is None: eager False, compiled True",
            self.assert_shows_the_bug_only_when_compiled(repro),
        )


if __name__ == "__main__":
    unittest.main()
