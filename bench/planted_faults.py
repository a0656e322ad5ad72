"""Runs campaigns on the native engines with each planted fault alone, and then with all at once.

Usage: planted_faults.py [SEED]. The findings measure gradiff, and are not bugs in PyTorch.
"""

import collections
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import GRADIFF

SECONDS = 60
SEED = sys.argv[1] if sys.argv[1:] else "1"


def planting(faults: str) -> list[str]:
    return ["--backend", "native", "--config", f"native.plant={faults}", "--jobs", "1", "--json"]


def fault_names() -> list[str]:
    with tempfile.TemporaryDirectory() as out:
        command = [GRADIFF, "fuzz", "--out", out, *planting("?")]
        error = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    return re.findall(r"\w+", error.partition("there are")[2])


def campaign(out: Path, faults: str, until_first: bool) -> list[dict[str, Any]]:
    command = [GRADIFF, "fuzz", "--out", str(out), "--seed", SEED, "--time", str(SECONDS)]
    with subprocess.Popen(
        [*command, *planting(faults)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        for line in process.stderr or ():
            if until_first and "(new, " in line:
                process.send_signal(signal.SIGINT)
                until_first = False
        report = json.loads(process.communicate()[0])
    return [finding for finding in report["findings"] if not finding["causes"]]


def shown_by(fault: str, out: Path) -> set[str]:
    """Returns the ids of the findings in `out` that still diverge with only `fault` planted."""
    command = [GRADIFF, "replay", str(out), *planting(fault)]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return {Path(c["path"]).parent.name for c in report["cases"] if c["verdict"] == "diverge"}


def main() -> None:
    faults = fault_names()
    with tempfile.TemporaryDirectory() as folder:
        for fault in faults:
            start = time.monotonic()
            found = campaign(Path(folder, fault), fault, until_first=True)
            result = f"{found[0]['op_count']} ops, {found[0]['title']}" if found else "NOT FOUND"
            print(f"{fault:24}{time.monotonic() - start:5.1f} s  {result}", flush=True)

        findings = campaign(Path(folder, "all"), "all", until_first=False)
        by_fault: collections.Counter[str] = collections.Counter()
        shared = 0
        shown = {fault: shown_by(fault, Path(folder, "all")) for fault in faults}
        for finding in findings:
            culprits = [fault for fault in faults if finding["id"] in shown[fault]]
            by_fault.update(culprits)
            shared += len(culprits) > 1
            print(f"{finding['hits']:5} hits  {finding['title']}  <-  {', '.join(culprits)}")
    print(
        f"all at once: {len(findings)} findings for {len(by_fault)} of {len(faults)} faults, "
        f"{len(findings) / len(by_fault):.2f} each; {shared} shown by more than one fault"
    )


if __name__ == "__main__":
    main()
