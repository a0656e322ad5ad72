"""Tests that `gradiff fuzz` finds a real divergence.

Also tests that with `--fail-on`, a campaign that tested nothing does not exit with success.
"""

import json
import unittest

from cases import AGREES, NATIVE, NOT_COMPILED, PLANTED_CAMPAIGN, SKIPPED

from support import FLOAT32_REGION, CommandTest

CAUSE = "backward-autocast-assumption"


class Campaign(CommandTest):
    def test_finds_reduces_and_replays_the_autocast_divergence(self):
        options = (
            "--out",
            "out",
            "--seed",
            1,
            "--jobs",
            1,
            "--features",
            "autocast,false_assumption",
        )
        report = self.json("fuzz", *options, "--runs", 6, "--fail-on", "any", status=1)
        self.assertEqual((report["programs"], report["pending"]), (6, 0))
        self.assertGreater(report["comparisons"], report["compiles"])
        finding = next(f for f in report["findings"] if f["causes"] == [CAUSE])
        self.assertEqual((finding["kind"], finding["backend"]), ("gradient", "aot_eager"))
        self.assertLessEqual(finding["op_count"], 4)
        stored = self.folder / "out" / "findings" / finding["id"]
        self.assertLessEqual(
            json.loads((stored / "finding.json").read_text()).items(), finding.items()
        )
        self.assertIn("Backward graph", (stored / "graphs.txt").read_text())
        self.assertIn("Describe the bug", (stored / "issue.md").read_text())

        cases = self.json("replay", "out", status=0)["cases"]
        self.assertEqual([case["verdict"] for case in cases], ["diverge"] * len(report["findings"]))
        resumed = self.json("fuzz", *options, "--runs", 0, status=0)
        self.assertEqual(resumed["findings"], report["findings"])

    def test_a_program_whose_setting_this_pytorch_lacks_is_counted_as_skipped(self):
        self.write(
            "seed.prog",
            FLOAT32_REGION.read_text().replace("\ndef ", "\nconfig(combo_kernels)\ndef ", 1),
        )
        options = ("--corpus", "seed.prog", "--runs", "1", "--jobs", "1")
        python = self.python_without_setting("combo_kernels")
        self.assertEqual(self.json("fuzz", *options, "--python", python, status=0)["skipped"], 1)


class FailOn(CommandTest):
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

    def test_a_backend_that_was_never_reached_does_not_pass(self):
        self.write("seed.prog", AGREES)
        options = ("--backend=aot_eager", *NATIVE, "--corpus=seed.prog", "--runs=1")
        result = self.gradiff("fuzz", *options, "--fail-on=new", status=4)
        self.assertIn("compiled and compared on native (", result.stdout)

    def test_a_finding_that_cannot_be_read_does_not_pass(self):
        report = self.json("fuzz", "--out=out", *PLANTED_CAMPAIGN, status=0)
        for finding in report["findings"]:
            self.write(f"out/findings/{finding['id']}/finding.json", '{"format": 2}')
        result = self.gradiff("fuzz", "--out=out", *NATIVE, "--runs=0", "--fail-on=new", status=4)
        self.assertIn("cannot be read", result.stdout)


if __name__ == "__main__":
    unittest.main()
