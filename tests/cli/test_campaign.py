"""Fuzzing, reducing and replaying on real PyTorch."""

import json
import unittest

from support import ISLAND, ROOT, CommandTest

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
            "seed.prog", ISLAND.read_text().replace("\ndef ", "\nconfig(combo_kernels)\ndef ", 1)
        )
        options = ("--corpus", "seed.prog", "--runs", "1", "--jobs", "1")
        python = self.python_without_setting("combo_kernels")
        self.assertEqual(self.json("fuzz", *options, "--python", python, status=0)["skipped"], 1)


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
        repro = self.reduce(ISLAND)
        source = repro.read_text()
        self.assertLessEqual(len(source.splitlines()), 50)
        self.assertIn("bfloat16 precision", source)
        self.assert_shows_the_bug_only_when_compiled(repro)
        remedy = 'import torch._functorch.config as config\nconfig.backward_pass_autocast = "off"\n'
        self.assertEqual(self.python(self.write("cured.py", remedy + source)).returncode, 0)

    def test_shows_dynamos_own_comparison_on_request(self):
        repro = self.reduce(ISLAND, "--same")
        self.assertIn("fallback_random = True", repro.read_text())
        self.assertIn("torch._dynamo.utils.same: False", self.python(repro).stdout)

    def test_names_the_decomposition_at_fault(self):
        self.reduce(ROOT / "corpus/reports/197089_std_tiny_values_grad.prog")
        finding = json.loads((self.folder / "small/finding.json").read_text())
        self.assertRegex(finding["blame"], "decomposition: .*(std|var)")

    def test_witnesses_structure(self):
        repro = self.reduce(ROOT / "corpus/reports/132929_grad_between_outputs.prog")
        self.assertIn(
            "is None: eager False, compiled True",
            self.assert_shows_the_bug_only_when_compiled(repro),
        )


class Replay(CommandTest):
    def test_explains_and_fails_on_an_unexpected_verdict(self):
        lines = [line for line in ISLAND.read_text().splitlines() if not line.startswith("expect")]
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
        (case,) = self.json("replay", ISLAND, "--config", setting, status=1)["cases"]
        self.assertEqual(case["verdict"], "agree")

    def test_what_falls_back_to_eager_does_not_agree(self):
        (case,) = self.json("replay", ISLAND, "--config", "dynamo.recompile_limit=0", status=1)[
            "cases"
        ]
        self.assertEqual(case["verdict"], "not_compiled")


if __name__ == "__main__":
    unittest.main()
