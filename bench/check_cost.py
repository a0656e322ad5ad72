"""Measures the time of `gradiff check` as a multiple of the script's own, and its peak memory.

Usage: check_cost.py SCRIPT.py [ARGS...], with the Python whose PyTorch is to be used.
"""

import os
import subprocess
import sys
import tempfile
import time

from common import GRADIFF, memory_below


def measure(command: list[str]) -> tuple[float, float]:
    """Runs a command with an empty compiler cache, and returns its seconds and peak gigabytes."""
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
