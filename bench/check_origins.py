"""Measures how often `gradiff check` finds, works round and reduces a fault in a real model.

Usage: check_origins.py [FAULT...], with a Python that has transformers and timm. The faults are
those of models/faulty.py.
"""

import collections
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import GRADIFF

MODELS = Path(__file__).resolve().parent / "models"
MOST_OPS = 5


def check(options: list[str], arguments: list[str]) -> dict[str, Any]:
    command = [GRADIFF, "check", "--json", "--python", sys.executable, str(MODELS / "faulty.py")]
    result = subprocess.run([*command, *options, "--", *arguments], capture_output=True)
    return dict(json.loads(result.stdout))


def repro_status(repro: Path) -> int:
    with tempfile.TemporaryDirectory() as empty:
        (Path(empty) / repro.name).write_text(repro.read_text())
        return subprocess.run(
            [sys.executable, repro.name], cwd=empty, capture_output=True
        ).returncode


def measure(name: str, module: str, phase: str) -> dict[str, bool]:
    with tempfile.TemporaryDirectory() as out:
        start = time.monotonic()
        report = check(["--reduce", "--out", out], [name])
        seconds = time.monotonic() - start
        finding = report.get("finding", {})
        ops = finding.get("op_count")
        status = repro_status(Path(out) / "repro.py") if ops else None
    origin = report.get("origin") or {}
    lines = "\n".join(report.get("workaround", {}).get("lines", []))
    afterwards = check([], [name, "--workaround", lines]).get("verdict") if lines else None
    print(
        f"{name}: {report.get('verdict')} in {seconds:.0f} s; {origin.get('phase')} of "
        f"{origin.get('op')} in {origin.get('module')}; with the workaround {afterwards}; "
        + (f"{ops} ops, and the repro exits {status}" if ops else str(finding.get("error"))),
        flush=True,
    )
    return {
        "right module and phase": (origin.get("module"), origin.get("phase")) == (module, phase),
        "healthy with the workaround": afterwards in ("agree", "rounding"),
        f"a failing repro of at most {MOST_OPS} ops": bool(ops and ops <= MOST_OPS and status == 1),
    }


def main() -> None:
    sys.path.insert(0, str(MODELS))
    from faulty import FAULTS

    names = sys.argv[1:] or list(FAULTS)
    totals: collections.Counter[str] = collections.Counter()
    for name in names:
        totals.update(measure(name, FAULTS[name].module, FAULTS[name].phase))
    for what, count in totals.items():
        print(f"{what}: {count:d} of {len(names)}")


if __name__ == "__main__":
    main()
