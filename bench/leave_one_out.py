"""Measures whether an entry of the catalogue could hide another bug.

It takes each entry out in turn, and replays that entry's repro, which should then have no cause.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import GRADIFF

CATALOGUE = Path(__file__).resolve().parent.parent / "corpus" / "findings"


def gradiff(*arguments: object) -> Any:
    command = [GRADIFF, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True).stdout)


def outcome_without(entry: dict[str, Any]) -> str:
    options = ["--ignore-known", entry["name"], "--backend", entry["backend"], "--jobs", 1]
    if entry["backend"] == "native":
        options += ["--reference", "torch"]
    repro = CATALOGUE / entry["repros"][0]
    (case,) = gradiff("replay", repro, "--python", sys.executable, *options)["cases"]
    if case["verdict"] != "diverge":
        return "does not diverge"
    return f"taken for {case['causes'][0]}" if case["causes"] else "new"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    entries = gradiff("known")["causes"]
    with ThreadPoolExecutor(parser.parse_args().jobs) as pool:
        outcomes = list(pool.map(outcome_without, entries))
    for entry, outcome in zip(entries, outcomes, strict=True):
        if outcome != "new":
            print(f"{entry['name']}: {outcome}")
    diverging = sum(outcome != "does not diverge" for outcome in outcomes)
    print(f"{outcomes.count('new')} of the {diverging} repros that diverge here are new.")


if __name__ == "__main__":
    main()
