"""`gradiff ops` lists the declared ops, which the language reference documents, and OpInfo's."""

import os
import unittest
from unittest import mock

from support import ROOT, CommandTest


class Ops(CommandTest):
    def test_the_reference_names_every_op_and_feature(self):
        listing = self.json("ops", status=0)
        self.assertGreaterEqual(len(listing["ops"]), 200)
        reference = (ROOT / "docs" / "language.md").read_text()
        declared = [op for op in listing["ops"] if op["group"] != "opinfo"]
        for entry in declared + listing["features"]:
            self.assertIn(f"`{entry['name']}`", reference)

    def test_opinfo_adds_ops_that_can_be_asked_for(self):
        listing = self.json("ops", status=0)
        if not listing["opinfo"]["available"]:
            self.skipTest("OpInfo's ops (expecttest is not installed)")
        ops = {op["name"]: op for op in listing["ops"]}
        self.assertGreaterEqual(len(ops), 550)
        self.assertTrue(ops["torch.empty_like"]["structure_only"])
        self.assertFalse(ops["torch.linalg.svd"]["structure_only"])
        report = self.json("generate", "--seed", 1, "--ops", "torch.fft.rfft", status=0)
        self.assertIn("torch.fft.rfft(", report["programs"][0])
        typo = self.gradiff("generate", "--seed", 1, "--ops", "torch.fft.rffft", status=2)
        self.assertIn("torch.fft.rfft", typo.stderr.replace("torch.fft.rffft", ""))

    def test_without_opinfo_the_declared_ops_remain(self):
        (self.folder / "sitecustomize.py").write_text(
            "import sys\nsys.modules['expecttest'] = None"
        )
        with mock.patch.dict(os.environ, PYTHONPATH=str(self.folder)):
            listed = self.gradiff("ops", status=0)
            self.assertIn("pip install expecttest", listed.stderr)
            self.assertIn("layer_norm(", listed.stdout)
            self.assertIn("declared ops", self.gradiff("generate", "--seed", 1, status=0).stderr)
            self.gradiff("generate", "--seed", 1, "--ops", "opinfo", status=3)


if __name__ == "__main__":
    unittest.main()
