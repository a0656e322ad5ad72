#!/usr/bin/env python3
"""Writes the tables of docs/findings.md from the catalogue that is built into gradiff.

Build gradiff first. With --check, it changes nothing, and exits 1 if the page is out of date.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "findings.md"
MARK = "<!-- scripts/update_findings.py writes the rest of this page from corpus/findings/. -->\n"
RELEASE = "2.16.0"
HEADINGS = {
    "wrong gradient": "Wrong gradients",
    "wrong value": "Wrong values",
    "wrong property": "Wrong dtypes, aliasing, `requires_grad` or state",
    "missing error": "Errors that only eager raises",
    "exception": "Exceptions and crashes",
}
STAGES = ["Inductor", "Inductor with Triton", "decompositions", "AOTAutograd", "Dynamo"]
EAGER = "eager PyTorch"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *lines]) + "\n"


def link(url: str) -> str:
    return f"[#{url.rpartition('/')[2]}]({url})"


def row(entry: Entry) -> list[str]:
    reports = [link(entry["link"])] if entry["link"] else []
    reports += ["documented"] if entry["status"] == "documented" else []
    reports += [f"related: {link(each)}" for each in entry["related"]]
    first, last = entry["seen_in"][0], entry["seen_in"][-1]
    return [
        f"[{entry['title']}](../corpus/findings/{entry['repros'][0]})",
        entry["stage"],
        first if first == last else f"{first} to {last}",
        "; ".join(reports),
    ]


def section(heading: str, entries: list[Entry]) -> str:
    entries = sorted(entries, key=lambda entry: [*STAGES, EAGER].index(entry["stage"]))
    rows = [row(entry) for entry in entries]
    return f"\n## {heading}\n\n" + table(
        ["what differs", "stage", "seen in", "public report"], rows
    )


def summary(entries: list[Entry]) -> str:
    def counts(some: list[Entry]) -> list[str]:
        by_stage = [sum(entry["stage"] == stage for entry in some) for stage in STAGES]
        unreported = sum(not entry["link"] for entry in some)
        return [str(count) for count in [*by_stage, len(some), unreported]]

    rows = [
        [heading, *counts([entry for entry in entries if entry["effect"] == effect])]
        for effect, heading in HEADINGS.items()
    ]
    header = ["", *STAGES, "all", "with no known report"]
    return f"\n## In torch {RELEASE}\n\n" + table(header, [*rows, ["**All**", *counts(entries)]])


def tables(entries: list[Entry]) -> str:
    of_compiler = [entry for entry in entries if entry["stage"] != EAGER]
    current = [entry for entry in of_compiler if RELEASE in entry["seen_in"]]
    text = summary(current)
    for effect, heading in HEADINGS.items():
        text += section(heading, [entry for entry in current if entry["effect"] == effect])
    text += section(
        f"Fixed before {RELEASE}", [each for each in of_compiler if each not in current]
    )
    return text + section("Faults of eager PyTorch", [e for e in entries if e not in of_compiler])


def main() -> int:
    binary = os.environ.get("GRADIFF_BINARY", ROOT / "build" / "gradiff")
    listed = subprocess.run([binary, "known", "--json"], capture_output=True, check=True).stdout
    old = PAGE.read_text()
    new = old.partition(MARK)[0] + MARK + tables(json.loads(listed)["causes"])
    if "--check" not in sys.argv:
        PAGE.write_text(new)
    elif new != old:
        print("docs/findings.md is out of date; run scripts/update_findings.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
