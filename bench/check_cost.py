"""What `gradiff check` costs, as a multiple of the script's own time, and its peak memory.

Usage: check_cost.py SCRIPT.py [ARGS...], with the Python whose PyTorch is to be used.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GRADIFF = str(Path(__file__).resolve().parent.parent / "build" / "gradiff")


def memory_below(pid: int) -> int:
    """In kB, for the process and its descendants, counting shared pages once."""
    with contextlib.suppress(OSError, StopIteration):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = next(int(line.split()[1]) for line in rollup if line.startswith("Pss:"))
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(memory_below(int(child)) for child in children)
    return 0


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds and peak gigabytes, from an empty compiler cache."""
    with tempfile.TemporaryDirectory() as cache:
        start, peak = time.monotonic(), 0
        process = subprocess.Popen(command, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache})
        while process.poll() is None:
            peak = max(peak, memory_below(process.pid))
            time.sleep(0.5)
        return time.monotonic() - start, peak / 2**20


def main() -> None:
    script, *arguments = sys.argv[1:]
    own_seconds, own_memory = measure([sys.executable, script, *arguments])
    seconds, memory = measure(
        [GRADIFF, "check", "--python", sys.executable, script, "--", *arguments]
    )
    print(f"the script: {own_seconds:.0f} s, {own_memory:.1f} GB")
    print(f"check: {seconds:.0f} s, {memory:.1f} GB; {seconds / own_seconds:.1f} times as long")


if __name__ == "__main__":
    main()
