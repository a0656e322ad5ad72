"""Helpers that several benchmark scripts share."""

import contextlib
from pathlib import Path

GRADIFF = str(Path(__file__).resolve().parent.parent / "build" / "gradiff")


def memory_below(pid: int) -> int:
    """Returns the kB that a process and its descendants use, counting shared pages once."""
    with contextlib.suppress(OSError, StopIteration):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = next(int(line.split()[1]) for line in rollup if line.startswith("Pss:"))
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(memory_below(int(child)) for child in children)
    return 0
