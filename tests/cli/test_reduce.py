"""`reduce` on a finding's own case, and under Ctrl-C. The faults here are planted."""

import json
import os
import pty
import signal
import subprocess
import unittest

from cases import PLANTED_DETACH, chain

from support import GRADIFF, CommandTest


class Reduce(CommandTest):
    def test_takes_the_settings_of_the_finding_beside_the_case(self):
        self.gradiff("reduce", self.write("a.prog", chain(2)), "--out=.", *PLANTED_DETACH, status=0)
        first = (self.folder / "finding.json").read_text()
        again = self.json("reduce", "case.prog", status=0)
        self.assertEqual(again["config"], json.loads(first)["config"])
        self.assertEqual((self.folder / "finding.json").read_text(), first)
        result = self.gradiff("reduce", "case.prog", "--out=.", status=2)
        self.assertIn("would overwrite", result.stderr)

    def test_ctrl_c_keeps_the_best_case_without_running_it_again(self):
        # Only on a terminal is each change of the status shown.
        ours, theirs = pty.openpty()
        command = [GRADIFF, "reduce", self.write("a.prog", chain(1900)), "--json", *PLANTED_DETACH]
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
