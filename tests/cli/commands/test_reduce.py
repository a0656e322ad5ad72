"""Tests of `gradiff reduce`, on faults that are planted in the native compiler."""

import json
import os
import pty
import signal
import subprocess
import unittest

from cases import PLANTED_DETACH, chain

from support import GRADIFF, CommandTest

PLANTED_TRANSPOSE = ("--backend=native", "--config=native.plant=skipped_transpose", "--jobs=1")


def wrong_value_in_chain(ops, side):
    """Returns a program that applies a chain of `ops` ops to a `side` x `side` matrix.

    The middle op is a transpose, which the planted fault `skipped_transpose` miscompiles.
    """
    lines = ["gradiff 1", f"x = tensor(f32, [{side}, {side}], normal)", "def f(t0) compile {"]
    lines += [f"t{i + 1} = {'t' if i == ops // 2 else 'neg'}(t{i})" for i in range(ops)]
    return "\n".join([*lines, f"return t{ops}", "}", "out = f(x)", ""])


class Reduce(CommandTest):
    def test_takes_the_settings_of_the_finding_beside_the_case(self):
        self.gradiff("reduce", self.write("a.prog", chain(2)), "--out=.", *PLANTED_DETACH, status=0)
        first = (self.folder / "finding.json").read_text()
        again = self.json("reduce", "case.prog", status=0)
        self.assertEqual(again["config"], json.loads(first)["config"])
        self.assertEqual((self.folder / "finding.json").read_text(), first)
        result = self.gradiff("reduce", "case.prog", "--out=.", status=2)
        self.assertIn("would overwrite", result.stderr)

    def test_reduces_a_program_of_the_largest_size_to_its_fault(self):
        case = self.write("a.prog", chain(1900))
        report = self.json("reduce", case, *PLANTED_DETACH, status=0)
        self.assertEqual((report["op_count"], report["reduced"]), (1, True))

    def test_ctrl_c_keeps_the_best_case_without_running_it_again(self):
        # gradiff shows every change of its status line only when standard error is a terminal.
        ours, theirs = pty.openpty()
        # The reduction must still be running when Ctrl-C arrives. A program with a wrong value is
        # slow to reduce, because judging each smaller candidate takes float64 runs.
        case = self.write("a.prog", wrong_value_in_chain(1900, side=12))
        command = [GRADIFF, "reduce", case, "--json", *PLANTED_TRANSPOSE]
        with open(ours, "rb", 0) as terminal, open(theirs, "wb") as stderr:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | {"TERM": "xterm"},
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
            self.addCleanup(process.kill)
            shown = b""
            while b"reducing" not in shown:
                shown += terminal.read(4096)
            process.send_signal(signal.SIGINT)
            report = json.loads(process.communicate(timeout=60)[0])
        self.assertEqual((process.returncode, report["reduced"]), (0, False))
        self.assertIn("interrupted", report["explanation"][-1])
        (case,) = self.json("replay", report["folder"], status=0)["cases"]
        self.assertEqual(case["verdict"], "diverge")


if __name__ == "__main__":
    unittest.main()
