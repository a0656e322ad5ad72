"""Reads a campaign's JSON and says, in one line, whether it found the autocast divergence."""

import json
import os
import subprocess
import sys
from pathlib import Path


def status(repro: Path, **environment: str) -> int:
    command = [sys.executable, str(repro)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, check=False
    ).returncode


def main() -> None:
    campaign = json.load(sys.stdin)
    findings = campaign["findings"]
    wanted = [f for f in findings if "backward-autocast-assumption" in f["causes"]]
    line = f"seed {campaign['seed']}: {campaign['programs']} programs, {len(findings)} findings; "
    if not wanted:
        print(line + "NOT FOUND")
        return
    smallest = min(wanted, key=lambda finding: finding["op_count"])
    repro = Path(sys.argv[1], "findings", smallest["id"], "repro.py")
    print(
        f"{line}found with {smallest['op_count']} ops; the repro has "
        f"{len(repro.read_text().splitlines())} lines and exits {status(repro)}, "
        f"or {status(repro, TORCHDYNAMO_DISABLE='1')} with compile off"
    )


if __name__ == "__main__":
    main()
