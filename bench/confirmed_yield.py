"""Counts a campaign's findings that a later PyTorch has fixed, by distinct cause and by stage.

    python bench/confirmed_yield.py --old PYTHON --new PYTHON --seed N --out DIR

PyTorch's developers fixed those findings, so they are real whatever gradiff's oracle thinks. If DIR
already holds a campaign, its findings are counted and no new campaign is run.
"""

import argparse
import collections
import dataclasses
import json
import subprocess
import time
from pathlib import Path
from typing import Any

from common import GRADIFF, memory_below

STAGES = {
    "eager": "Dynamo",
    "aot_eager": "AOTAutograd",
    "aot_eager_decomp_partition": "decompositions",
    "inductor": "Inductor",
    "inductor_triton": "Inductor",
}
NUMERIC_KINDS = ("value", "gradient")
LOUD_KINDS = ("exception", "crash", "hang")


@dataclasses.dataclass
class Finding:
    fields: dict[str, Any]
    is_fixed: bool

    @property
    def stage(self) -> str:
        return STAGES.get(self.fields["first_backend"], "other")

    @property
    def terms(self) -> set[str]:
        """The ops and constructs of the reduced program, as the finding's signature lists them.

        The signature of an error or of a known cause lists none.
        """
        if self.fields["causes"] or self.fields["kind"] in (*LOUD_KINDS, "missing_error"):
            return set()
        listed = self.fields["signature"]["text"].partition(": ")[2].partition(" from ")[0]
        return set(listed.split(", ")) - {""}

    @property
    def blame(self) -> str:
        """What is blamed, if that is one op or pattern."""
        blame: str = self.fields["blame"]
        return blame if blame.startswith(("lowerings:", "decomp")) else ""

    def may_share_cause_with(self, other: "Finding") -> bool:
        """Errs towards yes, so that one bug is not counted twice."""
        if (self.fields["kind"] in LOUD_KINDS) != (other.fields["kind"] in LOUD_KINDS):
            return False
        if self.blame and self.blame == other.blame:
            return True
        ours, theirs = self.terms, other.terms
        return bool(ours and theirs) and (ours <= theirs or theirs <= ours)


def run_campaign(options: argparse.Namespace) -> None:
    command = [options.gradiff, "fuzz", "--python", options.old, "--out", options.out, "--jobs", 1]
    command += ["--time", options.seconds, "--seed", options.seed]
    command += [f"--backend={name}" for name in options.backend.split(",")]
    command += ["--unguided"] * options.unguided
    peak = 0
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory_below(process.pid))
            time.sleep(2)
    print(f"peak memory: {peak / 1024:.0f} MB")


def replayed_findings(options: argparse.Namespace) -> list[Finding]:
    files = sorted(options.out.glob("findings/*/finding.json"))
    cases = [str(file.with_name("case.prog")) for file in files]
    if not cases:
        return []
    command = [GRADIFF, "replay", "--json", "--jobs", "1", "--python", options.new, *cases]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    findings = []
    for file, case in zip(files, report["cases"], strict=True):
        fields = json.loads(file.read_text())
        # A missing error is fixed once both runs raise, which makes the program invalid.
        is_fixed = case["verdict"] in ("agree", "rounding") or (
            case["verdict"] == "invalid" and fields["kind"] == "missing_error"
        )
        findings.append(Finding(fields, is_fixed))
    return findings


def by_cause(findings: list[Finding]) -> list[list[Finding]]:
    groups: list[list[Finding]] = []
    for finding in findings:
        related = [group for group in groups if any(map(finding.may_share_cause_with, group))]
        groups = [group for group in groups if group not in related]
        groups.append([*(each for group in related for each in group), finding])
    return groups


def report(findings: list[Finding]) -> None:
    by_stage = collections.defaultdict(list)
    for finding in findings:
        by_stage[finding.stage].append(finding)
    for stage, found in sorted(by_stage.items()):
        causes = by_cause([each for each in found if each.is_fixed])
        kinds = [{each.fields["kind"] for each in cause} for cause in causes]
        silent = sum(kind.isdisjoint(LOUD_KINDS) for kind in kinds)
        numeric = sum(not kind.isdisjoint(NUMERIC_KINDS) for kind in kinds)
        print(
            f"{stage}: {len(found)} findings; {len(causes)} distinct causes are fixed, of which "
            f"{silent} are silent and {numeric} give wrong values or gradients"
        )
        for number, cause in enumerate(causes, 1):
            for each in cause:
                print(f"  {number:2} {each.fields['id']} {each.fields['title']}")
    seconds = sorted(each.fields["reduction_seconds"] for each in by_stage["Inductor"])
    if seconds:
        print(f"the median reduction on Inductor took {seconds[len(seconds) // 2]} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", required=True, metavar="PYTHON", help="the PyTorch to search")
    parser.add_argument("--new", required=True, metavar="PYTHON", help="a later PyTorch")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=3600)
    parser.add_argument("--backend", default="inductor,inductor_triton")
    parser.add_argument("--unguided", action="store_true")
    parser.add_argument("--gradiff", default=GRADIFF, help="the binary that runs the campaign")
    options = parser.parse_args()
    if not (options.out / "campaign.json").exists():
        run_campaign(options)
    report(replayed_findings(options))


if __name__ == "__main__":
    main()
