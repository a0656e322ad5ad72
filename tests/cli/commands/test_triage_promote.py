"""`gradiff triage --promote` turns a finding into a regression test."""

import shutil
import unittest

from cases import PLANTED_CAMPAIGN

from support import ROOT, CommandTest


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
