"""The help, the colours and the error messages that all commands share."""

import os
import pty
import subprocess
import sys
import unittest
from unittest import mock

from support import FLOAT32_REGION, GRADIFF, CommandTest

COMMANDS = ("fuzz", "check", "replay", "reduce", "triage", "merge", "generate", "ops", "doctor")


class Usage(CommandTest):
    def test_every_command_has_help_with_an_example(self):
        for command in COMMANDS:
            self.assertIn(command, self.gradiff("--help", status=0).stdout)
            self.assertIn(
                f"Example: gradiff {command}", self.gradiff(command, "--help", status=0).stdout
            )

    def test_colour_is_for_terminals_that_want_it(self):
        def on_terminal(**environment):
            ours, theirs = pty.openpty()
            with open(ours, "rb", 0) as terminal, open(theirs, "wb") as output:
                subprocess.run([GRADIFF, *command], stdout=output, env=environment)
                return terminal.read(4096)

        program = self.write("wrong.prog", "gradiff 1\nx = tensor(f32, [2], ones)\ny = sin(x)\n")
        command = ("replay", program, "--backend", "native")
        self.assertIn(b"\x1b[31m", on_terminal(TERM="xterm"))
        self.assertNotIn(b"\x1b", on_terminal(TERM="xterm", NO_COLOR="1"))
        self.assertNotIn(b"\x1b", on_terminal(TERM="dumb"))
        self.assertNotIn("\x1b", self.gradiff(*command, status=1).stdout)

    def test_bad_usage_names_the_cause(self):
        (self.folder / "empty").mkdir()
        for arguments, message in [
            (["fuz"], "did you mean 'fuzz'?"),
            (["fuzz", "--tme", "5"], "did you mean '--time'?"),
            (["fuzz", "--time", "soon"], "--time: expected a positive number"),
            (["fuzz", "--runs", "-1"], "--runs: expected a whole number"),
            (["fuzz", "--device", "tpu"], "expected one of auto, cpu, cuda"),
            (["fuzz", "--ops", "matmull"], "did you mean 'matmul'?"),
            (["fuzz", "--config", "import os"], "expected KEY=VALUE"),
            (["fuzz", "--mode", "default"], "applies only to inductor"),
            (["fuzz", "--shard", "3/2"], "--shard: expected I/N"),
            (["fuzz", "--jobs", "0"], "--jobs: expected a number from 1"),
            (["fuzz", "--config", "native.plant=all"], "applies only to --backend native"),
            (["triage", "empty"], "not a campaign folder"),
            (["merge", "--out", "all", "missing"], "does not exist"),
            (["generate"], "expected --seed"),
            (["replay"], "expected a .prog file"),
            (["replay", "empty"], "holds no .prog file"),
            (["replay", "missing.prog"], "missing.prog: No such file"),
            (["check", "missing.py"], "missing.py: No such file"),
        ]:
            with self.subTest(arguments):
                self.assertIn(message, self.gradiff(*arguments, status=2).stderr)

    def test_a_malformed_program_gets_file_line_and_column(self):
        self.write("bad.prog", "gradiff 1\nx = tensor(f32, [2, normal)\n")
        self.assertIn(
            "bad.prog:2:27: expected ',' or ']'", self.json("replay", "bad.prog", status=2)["error"]
        )

    def test_an_oversized_file_is_refused(self):
        self.write("huge.prog", "gradiff 1\n" + "#" * 2**20)
        self.assertIn("larger than the limit", self.gradiff("reduce", "huge.prog", status=2).stderr)

    def test_no_usable_pytorch_gets_the_remedy(self):
        (self.folder / "hiding").mkdir()
        self.write("hiding/torch.py", "raise ImportError('it is broken')")
        self.assertIn("--python", self.gradiff("doctor", "--python", "./nothing", status=3).stderr)
        with mock.patch.dict(os.environ, PYTHONPATH=str(self.folder / "hiding")):
            stderr = self.gradiff("doctor", "--python", sys.executable, status=3).stderr
        self.assertIn("it is broken", stderr)
        self.assertIn("scripts/setup", stderr)

    def test_cuda_without_a_gpu_does_not_fall_back(self):
        with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
            stderr = self.gradiff("replay", FLOAT32_REGION, "--device", "cuda", status=3).stderr
        self.assertIn("needs a GPU", stderr)
        self.assertIn("--device cpu", stderr)

    def test_what_pytorch_does_not_know_is_bad_input(self):
        self.assertIn(
            "did you mean 'inductor'?",
            self.gradiff("replay", FLOAT32_REGION, "--backend", "induktor", status=2).stderr,
        )
        self.assertIn(
            "no_such",
            self.gradiff("replay", FLOAT32_REGION, "--config", "dynamo.no_such=1", status=2).stderr,
        )


if __name__ == "__main__":
    unittest.main()
