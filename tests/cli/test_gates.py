"""`replay` and `fuzz --fail-on` pass only what they have tested."""

import shlex
import shutil
import sys
import unittest

from cases import AGREES, INVALID, NOT_COMPILED, PLANTED_CAMPAIGN

from support import ISLAND, ROOT, CommandTest

NATIVE = ("--backend=native", "--jobs=1")
# The native engines have no cumsum.
SKIPPED = AGREES + "more = cumsum(x, 0)\n"


class Replay(CommandTest):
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


class Fuzz(CommandTest):
    def test_cannot_tell_if_no_program_was_compared(self):
        for text in (SKIPPED, NOT_COMPILED):
            with self.subTest(text):
                self.write("seed.prog", text)
                options = (*NATIVE, "--corpus=seed.prog", "--runs=1", "--out", self.plain_folder())
                result = self.gradiff("fuzz", *options, "--fail-on=new", status=4)
                self.assertIn("no program was compiled and compared on native", result.stdout)

    def test_an_earlier_run_counts_only_if_no_program_is_asked_for(self):
        gate = (*NATIVE, "--fail-on=any", "--ops=sin", "--features=mixed_dtypes", "--seed=1")
        self.assertFalse(self.json("fuzz", *gate, "--runs=0", status=4)["tested"])
        self.assertEqual(
            self.json("fuzz", *gate, "--runs=3", status=0)["conclusive"], {"native": 3}
        )
        self.assertTrue(self.json("fuzz", *gate, "--runs=0", status=0)["tested"])
        self.gradiff("fuzz", *gate, "--time=1e-12", status=4)
        self.gradiff("fuzz", *NATIVE, "--time=1e-12", status=0)

    def test_a_backend_that_was_never_reached_is_no_pass(self):
        self.write("seed.prog", AGREES)
        options = ("--backend=aot_eager", *NATIVE, "--corpus=seed.prog", "--runs=1")
        result = self.gradiff("fuzz", *options, "--fail-on=new", status=4)
        self.assertIn("compiled and compared on native (", result.stdout)

    def test_a_finding_that_cannot_be_read_is_no_pass(self):
        report = self.json("fuzz", "--out=out", *PLANTED_CAMPAIGN, status=0)
        for finding in report["findings"]:
            self.write(f"out/findings/{finding['id']}/finding.json", '{"format": 2}')
        result = self.gradiff("fuzz", "--out=out", *NATIVE, "--runs=0", "--fail-on=new", status=4)
        self.assertIn("cannot be read", result.stdout)


class Baseline(CommandTest):
    def test_excuses_only_a_divergence_that_it_has_too(self):
        # This baseline lacks erfc, and cannot trace sinc.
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
        lines = [line for line in ISLAND.read_text().splitlines() if not line.startswith("expect")]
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


class Promotion(CommandTest):
    def test_a_case_in_a_folder_guards_against_the_bugs_return(self):
        first = self.json("fuzz", "--out=out", *PLANTED_CAMPAIGN, status=0)["findings"][0]["id"]
        promote = ("triage", "out", "--promote", first, "--to", "kept")
        self.gradiff(*promote, status=0)
        case = self.folder / "kept" / first / "case.prog"
        lines = case.read_text().splitlines(keepends=True)
        fixed = "".join(line for line in lines if not line.startswith("expect(diverge"))
        case.write_text(fixed)
        (result,) = self.json("replay", "kept", status=1)["cases"]
        self.assertEqual(result["status"], "regressed")
        self.assertIn("exists and differs", self.gradiff(*promote, status=2).stderr)
        self.assertEqual(case.read_text(), fixed)

    def test_an_earlier_releases_finding_gets_the_guard(self):
        shutil.copytree(ROOT / "tests/formats/1/campaign", self.folder / "out")
        self.gradiff("triage", "out", "--promote", "cc22", "--to", "kept", status=0)
        self.assertIn(
            'expect(agree, backend=aot_eager, device=cpu, since="2.14")\nexpect(any)',
            (self.folder / "kept/cc22cfc558f1.prog").read_text(),
        )


if __name__ == "__main__":
    unittest.main()
