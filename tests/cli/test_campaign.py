"""Fuzzing, reducing and replaying on real PyTorch."""

import json
import os
import signal
import subprocess
import time
import unittest

from support import GRADIFF, ISLAND, ROOT, CommandTest

CAUSE = "backward-autocast-assumption"


class Campaign(CommandTest):
    def test_finds_reduces_and_replays_the_autocast_divergence(self):
        options = ("--out", "out", "--seed", 1, "--features", "autocast,false_assumption")
        report = self.json("fuzz", *options, "--runs", 6, "--fail-on", "any", status=1)
        self.assertEqual((report["programs"], report["pending"]), (6, 0))
        self.assertGreater(report["comparisons"], report["compiles"])
        finding = next(f for f in report["findings"] if f["causes"] == [CAUSE])
        self.assertEqual((finding["kind"], finding["backend"]), ("gradient", "aot_eager"))
        self.assertLessEqual(finding["op_count"], 4)
        stored = self.folder / "out" / "findings" / finding["id"]
        self.assertEqual(json.loads((stored / "finding.json").read_text()), finding)

        cases = self.json("replay", "out", status=0)["cases"]
        self.assertEqual([case["verdict"] for case in cases], ["diverge"] * len(report["findings"]))
        resumed = self.json("fuzz", *options, "--runs", 0, "--fail-on", "new", status=0)
        self.assertEqual(resumed["findings"], report["findings"])

    def test_ctrl_c_ends_with_a_summary_and_leaves_nothing_behind(self):
        scratch = self.folder / "tmp"
        scratch.mkdir()
        with subprocess.Popen(
            [GRADIFF, "fuzz", "--time", "600", "--seed", "1", "--json"],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(scratch)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            while process.poll() is None and not list(
                self.folder.glob("gradiff-out/corpus/*.prog")
            ):
                time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            stdout, stderr = process.communicate()
        self.assertEqual(process.returncode, 0, stderr)
        self.assertGreater(json.loads(stdout)["programs"], 0)
        self.assertIn(b"Next,", stderr)
        self.assertEqual(list(scratch.glob("gradiff-*")), [])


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
        remedy = 'import torch._functorch.config\ntorch._functorch.config.backward_pass_autocast = "off"\n'
        self.assertEqual(self.python(self.write("cured.py", remedy + source)).returncode, 0)

    def test_shows_dynamos_own_comparison_on_request(self):
        repro = self.reduce(ISLAND, "--same")
        self.assertIn("fallback_random = True", repro.read_text())
        self.assertIn("torch._dynamo.utils.same: False", self.python(repro).stdout)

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
        self.assertIn("UNEXPECTED", stdout)
        self.assertIn('backward_pass_autocast = "off"', " ".join(stdout.split()))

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
