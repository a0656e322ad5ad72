"""Rehearses scripts/gpu-check on the CPU."""

import os
import subprocess
import unittest

from support import ROOT, CommandTest


class Rehearsal(CommandTest):
    def gpu_check(self, *arguments, status):
        environment = os.environ | {"GRADIFF_DEVICE": "cpu", "OUT": str(self.folder)}
        command = [ROOT / "scripts" / "gpu-check", *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def test_it_passes_and_keeps_its_campaign(self):
        self.assertIn("passed on cpu", self.gpu_check(status=0))
        self.assertTrue((self.folder / "campaign" / "corpus").is_dir())

    def test_it_fails_when_a_fault_is_planted(self):
        output = self.gpu_check("--plant", "reduce_overhead", status=1)
        self.assertIn("FAILED on cpu: reduce_overhead", output)

    def test_a_step_that_the_planted_fault_would_not_change_is_refused(self):
        self.assertIn("--plant changes only", self.gpu_check("--plant", "campaign", status=2))

    def test_an_unknown_step_is_refused(self):
        self.assertIn("no step 'kernel'", self.gpu_check("kernel", status=2))


if __name__ == "__main__":
    unittest.main()
