"""Measures how soon a new campaign finds the known cause `backward-autocast-assumption`.

Usage: seeds.py [FIRST_SEED [COUNT]], with the Python whose PyTorch is to be used.

Each campaign has one job and 120 s, and is stopped once it has that finding. The finding's repro is
then checked.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from common import GRADIFF

CAUSE = "backward-autocast-assumption"


def status(repro: Path, **environment: str) -> int:
    command = [sys.executable, str(repro)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True).returncode


def measure(seed: int, out: Path) -> str:
    options = f"fuzz --backend aot_eager --time 120 --jobs 1 --seed {seed} --json".split()
    command = [GRADIFF, *options, "--python", sys.executable, "--out", str(out)]
    when = ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        for line in process.stderr or ():
            if not when and ": found " in line and CAUSE in line:
                when = line.partition(":")[0]
                process.send_signal(signal.SIGINT)
        findings = json.loads(process.communicate()[0])["findings"]
    if not when:
        return "NOT FOUND"
    finding = next(each for each in findings if each["causes"] == [CAUSE])
    repro = out / "findings" / finding["id"] / "repro.py"
    return (
        f"found after {when} with {finding['op_count']} ops; the repro has "
        f"{len(repro.read_text().splitlines())} lines and exits {status(repro)}, "
        f"or {status(repro, TORCHDYNAMO_DISABLE='1')} with compile off"
    )


def main() -> None:
    first, count = [*map(int, sys.argv[1:]), *[1, 10][len(sys.argv) - 1 :]]
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as out:
            print(f"seed {seed}: {measure(seed, Path(out))}", flush=True)


if __name__ == "__main__":
    main()
