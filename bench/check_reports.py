"""Runs `gradiff check` on each script in tests/reports/ and counts the expected verdicts.

Run it with the Python whose PyTorch is to be used: one that expected.tsv has a column for.
"""

import csv
import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

from check_cost import GRADIFF

REPORTS = Path(__file__).resolve().parent.parent / "tests" / "reports"
MEANING = {"agree": "agrees", "rounding": "agrees", "diverge": "diverges"}


def verdict_on(script: Path) -> tuple[str, str]:
    command = [GRADIFF, "check", "--json", "--python", sys.executable, str(script)]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return report.get("verdict", "error"), report.get("reason") or report["error"]


def main() -> None:
    version = importlib.metadata.version("torch").partition("+")[0]
    table = (REPORTS / "expected.tsv").read_text().splitlines()
    rows = list(csv.DictReader(table, delimiter="\t"))
    right = false_alarms = 0
    for row in rows:
        expected = row[f"on_{version}"]
        verdict, reason = verdict_on(REPORTS / row["script"])
        is_right = MEANING.get(verdict) == expected
        right += is_right
        false_alarms += verdict == "diverge" and not is_right
        remark = "" if is_right else f"  WRONG, it {expected}: {reason}"
        print(f"{verdict:13}{row['script']}{remark}", flush=True)
    print(f"torch {version}: {right} of {len(rows)} as expected, {false_alarms} false alarms")


if __name__ == "__main__":
    main()
