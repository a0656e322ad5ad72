"""Runs `gradiff check` on the scripts in tests/reports/ or tests/healthy/, and counts verdicts.

Usage: check_reports.py [reports|healthy] [NAME...]

Run it with the Python whose PyTorch is to be used. For the reports, tests/reports/expected.tsv must
have a column for that PyTorch version. If NAMEs are given, only the scripts whose file names start
with one of them are checked.
"""

import collections
import csv
import importlib.metadata
import json
import linecache
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import GRADIFF

TESTS = Path(__file__).resolve().parent.parent / "tests"


def expectations(folder: str, version: str) -> dict[str, tuple[str, str]]:
    """Maps each script's name to its expected outcome and its origin, which may be "-"."""
    if folder == "healthy":
        return {script.name: ("agrees", "-") for script in sorted((TESTS / folder).glob("*.py"))}
    table = (TESTS / folder / "expected.tsv").read_text().splitlines()
    column = f"on_{version}"
    rows = csv.DictReader(table, delimiter="\t")
    return {row["script"]: (row[column], row["origin"]) for row in rows if row[column] != "-"}


def check(script: Path) -> dict[str, Any]:
    command = [GRADIFF, "check", "--json", "--python", sys.executable, str(script)]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return {"verdict": "error", "explanation": [report.get("error")]} | report


def is_right(report: dict[str, Any], expected: str) -> bool:
    if expected == "ill-conditioned":
        return report["verdict"] != "diverge" and expected in " ".join(report["explanation"])
    return report["verdict"] in (["diverge"] if expected == "diverges" else ["agree", "rounding"])


def line_at_origin(report: dict[str, Any]) -> str:
    origin = report.get("origin") or {"file": None, "line": 0}
    return linecache.getline(origin["file"] or "", origin["line"]).strip()


def main() -> None:
    folder, *names = sys.argv[1:] or ["reports"]
    version = importlib.metadata.version("torch").partition("+")[0]
    verdicts: collections.Counter[str] = collections.Counter()
    right, origins = 0, []
    for name, (expected, origin) in expectations(folder, version).items():
        if names and not name.startswith(tuple(names)):
            continue
        report = check(TESTS / folder / name)
        verdicts[report["verdict"]] += 1
        right += is_right(report, expected)
        wrong = f"  WRONG, expected '{expected}': {' '.join(report['explanation'])}"
        remark = "" if is_right(report, expected) else wrong
        if expected == "diverges" and origin != "-":
            line = line_at_origin(report)
            origins.append(any(quote in line for quote in origin.split("|")))
            remark += "" if origins[-1] else f"  WRONG ORIGIN: {line}"
        print(f"{report['verdict']:13}{name} {report.get('causes') or ''}{remark}", flush=True)
    print(f"torch {version}: {right} of {verdicts.total()} as expected; {dict(verdicts)}")
    if origins:
        print(f"the origin has the right line for {sum(origins)} of {len(origins)}")
    sys.exit(right < verdicts.total())


if __name__ == "__main__":
    main()
