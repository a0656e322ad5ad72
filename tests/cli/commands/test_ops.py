"""The language reference documents everything that `gradiff ops` lists."""

import unittest

from support import ROOT, CommandTest


class Ops(CommandTest):
    def test_the_reference_names_every_op_and_feature(self):
        listing = self.json("ops", status=0)
        self.assertGreaterEqual(len(listing["ops"]), 200)
        reference = (ROOT / "docs" / "language.md").read_text()
        for entry in listing["ops"] + listing["features"]:
            self.assertIn(f"`{entry['name']}`", reference)


if __name__ == "__main__":
    unittest.main()
