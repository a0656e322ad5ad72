"""Tests that `gradiff replay` checks saved programs' verdicts, and fails if it tested nothing."""

import shlex
import sys
import unittest

from cases import AGREES, INVALID, NATIVE, NOT_COMPILED, SKIPPED

from support import FLOAT32_REGION, ROOT, CommandTest


class Verdicts(CommandTest):
    def test_explains_and_fails_on_an_unexpected_verdict(self):
        lines = [
            line
            for line in FLOAT32_REGION.read_text().splitlines()
            if not line.startswith("expect")
        ]
        stdout = self.gradiff("replay", self.write("bare.prog", "\n".join(lines)), status=1).stdout
        self.assertIn("REGRESSED", stdout)
        self.assertIn('backward_pass_autocast = "off"', " ".join(stdout.split()))

    def test_sees_one_cause_behind_many_symptoms(self):
        folder = ROOT / "corpus" / "findings"
        for name, cause in [
            ("unused_output_nan", "zeros-for-none"),
            ("unused_output_custom_backward", "zeros-for-none"),
            ("hook_gets_none", "hook-gets-none"),
        ]:
            (case,) = self.json("replay", folder / f"{name}.prog", status=0)["cases"]
            self.assertEqual(case["causes"], [cause])

    def test_passes_settings_to_pytorch(self):
        setting = "functorch.backward_pass_autocast=off"
        (case,) = self.json("replay", FLOAT32_REGION, "--config", setting, status=1)["cases"]
        self.assertEqual(case["verdict"], "agree")

    def test_what_falls_back_to_eager_does_not_agree(self):
        (case,) = self.json(
            "replay", FLOAT32_REGION, "--config", "dynamo.recompile_limit=0", status=1
        )["cases"]
        self.assertEqual(case["verdict"], "not_compiled")


class ExitStatus(CommandTest):
    def test_cannot_tell_if_no_case_was_compared(self):
        for text in (SKIPPED, NOT_COMPILED + "expect(any)\n"):
            with self.subTest(text):
                self.write("case.prog", text)
                result = self.gradiff("replay", "case.prog", *NATIVE, status=4)
                self.assertIn("no case was compiled and compared. case.prog is", result.stdout)
                self.assertFalse(self.json("replay", "case.prog", *NATIVE, status=4)["tested"])

    def test_passes_once_one_case_was_tested(self):
        self.write("skipped.prog", SKIPPED)
        for text in (AGREES, AGREES + "expect(any)\n", NOT_COMPILED + "expect(not_compiled)\n"):
            with self.subTest(text):
                self.write("case.prog", text)
                self.assertTrue(self.json("replay", ".", *NATIVE, status=0)["tested"])


class Baseline(CommandTest):
    def test_excuses_only_a_divergence_that_the_baseline_has_too(self):
        # The baseline is a patched PyTorch that lacks erfc and raises when it compiles sinc.
        hooks = self.plain_folder()
        (hooks / "sitecustomize.py").write_text(
            "import torch\n"
            "def missing(x):\n"
            "    raise NotImplementedError\n"
            "torch.erfc = missing\n"
            "sinc = torch.sinc\n"
            "torch.sinc = lambda x: sinc(x).view(9) if torch.compiler.is_compiling() else sinc(x)\n"
        )
        command = f'PYTHONPATH={hooks} exec {shlex.quote(sys.executable)} "$@"'
        self.write("python", f"#!/bin/sh\n{command}\n").chmod(0o755)
        lines = [
            line
            for line in FLOAT32_REGION.read_text().splitlines()
            if not line.startswith("expect")
        ]
        diverges = "\n".join(lines) + "\n"
        traces_sinc = "def g(p) compile {\nq = sinc(p)\nreturn q\n}\nextra = g(w)\n"
        cases = {
            "a_same": diverges,
            "b_invalid": diverges + "extra = erfc(w)\n",
            "c_raises": diverges + traces_sinc,
            "d_invalid_on_both": INVALID,
            "e_not_compiled_on_both": NOT_COMPILED,
        }
        for name, text in cases.items():
            self.write(f"{name}.prog", text)
        report = self.json("replay", ".", "--baseline", self.folder / "python", status=1)
        self.assertEqual(
            [(case["status"], case["fails"]) for case in report["cases"]],
            [("old", False), *[("regressed", True)] * 2, *[("changed", True)] * 2],
        )
        self.assertEqual(
            [case["baseline"] for case in report["cases"][:3]], ["diverge", "invalid", "diverge"]
        )


if __name__ == "__main__":
    unittest.main()
