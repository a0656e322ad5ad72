"""Tests browsing findings with `gradiff triage`, and checking them in CI with `gradiff replay`."""

import html
import json
import re
import shutil
import subprocess
import sys
import unittest
from xml.etree import ElementTree

from support import FLOAT32_REGION, ROOT, CommandTest

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> ]]> & \x1b[31m"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")

# This script is added to the HTML page that `gradiff triage` writes. It clicks through the page,
# and stores what it saw as JSON in the page's title, where the test reads it.
VISIT = """<script type="module">
const count = (selector) => document.querySelectorAll(selector).length;
const seen = {rows: count("tr.finding")};
for (const row of [...document.querySelectorAll("tr.finding")]) row.click();
Object.assign(seen, {images: count("img"), marked: count("text.wrong")});
Object.assign(seen, {dots: count("circle.compiled"), text: byId("rows").innerText});
document.querySelector("th.hits").click();
seen.hits = [...document.querySelectorAll("td.hits")].map((cell) => Number(cell.textContent));
byId("state").value = "filed";
byId("state").dispatchEvent(new Event("input", {bubbles: true}));
seen.filed = count("tr.finding");
document.title = JSON.stringify(seen);
</script></body>"""


class Triage(CommandTest):
    def setUp(self):
        super().setUp()
        faults = "native.plant=lost_accumulation,dropped_cast"
        self.options = ("--backend=native", f"--config={faults}", "--ops=mul,sin,to")
        self.options += ("--features=mixed_dtypes", "--jobs=1")
        report = self.json(
            "fuzz", "--out", "out", *self.options, "--seed", 1, "--runs", 40, status=0
        )
        self.ids = [finding["id"] for finding in report["findings"]]
        self.assertGreaterEqual(len(self.ids), 2)

    def test_marks_decide_what_is_new(self):
        again = ("fuzz", "--out", "out", *self.options, "--runs", 0, "--fail-on", "new")
        self.gradiff(*again, status=1)
        for each in self.ids:
            self.gradiff(
                "triage", "out", "--mark", f"{each[:6]}=filed", "--note", "as 123", status=0
            )
        self.gradiff(*again, status=0)
        shown = self.gradiff("triage", "out", "--show", self.ids[0], status=0).stdout
        self.assertIn("Marked filed. as 123", shown)
        self.assertIn("(planted)", shown)
        self.assertIn("no finding", self.gradiff("triage", "out", "--show", "zz", status=2).stderr)

    def test_show_suggests_the_python_that_was_given(self):
        repro = f"out/findings/{self.ids[0]}/repro.py"
        self.write(repro, "")
        shown = self.gradiff("triage", "out", "--show", self.ids[0], "--python=new/py", status=0)
        self.assertIn(f"new/py {repro}", shown.stdout)

    def test_show_never_suggests_a_program_from_the_folder(self):
        folder = self.folder / "out" / "findings" / self.ids[0]
        stored = json.loads((folder / "finding.json").read_text())
        # Read as text, the last path leaves the campaign, but through the link it stays inside.
        (folder / "a" / "b" / "c" / "d").mkdir(parents=True)
        (folder / "link").symlink_to("a/b/c/d")
        (self.folder / "case.prog").touch()
        pythons = (sys.executable, folder / "case.prog", folder / "link/../../../../case.prog")
        for python, is_suggested in zip(pythons, (True, False, False), strict=True):
            finding = stored | {"python": str(python), "torch": "2.14.1"}
            (folder / "finding.json").write_text(json.dumps(finding))
            shown = self.gradiff("triage", "out", "--show", self.ids[0], status=0).stdout
            self.assertEqual("is the default one" not in shown, is_suggested)

    def test_a_promoted_finding_is_replayed(self):
        self.gradiff("triage", "out", "--promote", self.ids[0], "--to", "kept", status=0)
        (case,) = self.json("replay", "kept", status=0)["cases"]
        self.assertEqual(case["verdict"], "diverge")

    def test_shards_agree_on_ids_and_merge(self):
        options = ("--seed", 1, "--runs", 40, "--shard", "1/2")
        other = self.json("fuzz", "--out", "other", *self.options, *options, status=0)
        theirs = {finding["id"] for finding in other["findings"]}
        self.assertTrue(theirs & set(self.ids))
        merged = self.json("merge", "--out", "all", "out", "other", status=0)
        self.assertEqual({finding["id"] for finding in merged["findings"]}, theirs | set(self.ids))
        self.assertEqual(merged["programs"], 80)
        self.assertEqual(self.json("merge", "--out", "all", "other", "out", status=0), merged)

    def test_a_damaged_finding_is_named_and_the_rest_shown(self):
        self.write(f"out/findings/{self.ids[0]}/finding.json", '{"format": 1, "id": 7')
        result = self.gradiff("triage", "out", status=0)
        self.assertIn(f"{self.ids[0]}/finding.json is damaged", result.stderr)
        self.assertIn(self.ids[1], result.stdout)

    @unittest.skipUnless(BROWSER, "Chromium (not installed)")
    def test_the_page_works_in_chromium_and_text_stays_text(self):
        options = ("--mark", f"{self.ids[0]}=filed", "--note", HOSTILE, "--html", "page.html")
        self.gradiff("triage", "out", *options, status=0)
        page = self.folder / "page.html"
        page.write_text(page.read_text().replace("</body>", VISIT))
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        command = [BROWSER, *flags, f"--user-data-dir={self.plain_folder()}", page.as_uri()]
        document = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", document, re.DOTALL)[1]))
        self.assertEqual((seen["rows"], seen["filed"], seen["images"]), (len(self.ids), 1, 0))
        self.assertIn(HOSTILE, seen["text"])
        self.assertEqual(seen["hits"], sorted(seen["hits"]))
        self.assertGreaterEqual(seen["marked"], len(self.ids))
        self.assertGreater(seen["dots"], 0)


class EarlierRelease(CommandTest):
    def test_a_repeat_of_a_stored_finding_is_counted_under_its_old_id(self):
        shutil.copytree(ROOT / "tests/formats/1/campaign", self.folder / "out")
        (self.folder / "seeds").mkdir()
        shutil.copy(FLOAT32_REGION, self.folder / "seeds")
        before = {each["id"]: each for each in self.json("triage", "out", status=0)["findings"]}
        options = ("--backend=aot_eager", "--device=cpu", "--corpus=seeds", "--jobs=1", "--seed=1")
        # `--triage-share=0` leaves no time to reduce programs, so the campaign cannot make a new
        # finding. It can only count a hit for a finding that is already stored.
        options += ("--runs=1", "--triage-share=0")
        report = self.json("fuzz", "--out=out", *options, status=0)
        after = {each["id"]: each for each in report["findings"]}
        self.assertEqual(after.keys(), before.keys())
        self.assertGreater(after["5297b1decfb6"]["hits"], before["5297b1decfb6"]["hits"])
        self.assertEqual(after["cc22cfc558f1"]["title"], before["cc22cfc558f1"]["title"])


class Gate(CommandTest):
    def write_corpus(self, backend):
        (self.folder / "corpus").mkdir()
        lines = [
            line
            for line in FLOAT32_REGION.read_text().splitlines()
            if not line.startswith("expect")
        ]
        bare = "\n".join(lines) + "\n"
        self.write("corpus/<regressed> & 1.prog", bare)
        cured = bare.replace("same_as_forward", "off")
        self.write("corpus/fixed.prog", cured + f"expect(diverge, backend={backend})\n")
        return bare

    def test_tells_regressed_from_fixed_and_writes_junit(self):
        self.write("skipped.prog", self.write_corpus("native") + "more = cumsum(w, 0)\n")
        options = ("--backend", "native", "--junit", "junit.xml")
        report = self.json("replay", "corpus", "skipped.prog", *options, status=1)
        self.assertEqual(
            [case["status"] for case in report["cases"]], ["regressed", "fixed_upstream", "skipped"]
        )
        suite = ElementTree.parse(self.folder / "junit.xml").find("testsuite")
        self.assertEqual(
            [suite.get(name) for name in ("tests", "failures", "skipped")], ["3", "2", "1"]
        )
        self.assertEqual(suite.find("testcase").get("name"), "corpus/<regressed> & 1.prog")

    def test_a_baseline_that_is_wrong_too_passes(self):
        self.write_corpus("aot_eager")
        report = self.json("replay", "corpus", "--baseline", sys.executable, status=0)
        self.assertEqual([case["status"] for case in report["cases"]], ["old", "fixed_upstream"])

    def test_a_baseline_that_is_right_fails(self):
        self.write_corpus("aot_eager")
        # With compiling switched off, the baseline agrees with eager on every program.
        baseline = self.write(
            "python", f'#!/bin/sh\nTORCHDYNAMO_DISABLE=1 exec "{sys.executable}" "$@"\n'
        )
        baseline.chmod(0o755)
        report = self.json("replay", "corpus", "--baseline", baseline, status=1)
        self.assertEqual([case["fails"] for case in report["cases"]], [True, False])

    def test_a_baseline_that_cannot_run_a_case_does_not_excuse_it(self):
        self.write_corpus("aot_eager")
        case = self.folder / "corpus" / "<regressed> & 1.prog"
        case.write_text(case.read_text().replace("\ndef ", "\nconfig(combo_kernels)\ndef ", 1))
        baseline = self.python_without_setting("combo_kernels")
        (result,) = self.json("replay", case, "--baseline", baseline, status=1)["cases"]
        self.assertEqual((result["status"], result["baseline"]), ("regressed", "skipped"))


if __name__ == "__main__":
    unittest.main()
