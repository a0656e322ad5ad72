"""Prints the mean seconds that the Python programs in a folder take in eager PyTorch.

Usage: time_eager.py FOLDER ROUNDS. `native_figures speed` writes the programs and runs this script.
"""

import sys
import time
from pathlib import Path
from typing import Any

import torch


def seconds_for(path: Path, rounds: int) -> float:
    program: dict[str, Any] = {}
    exec(path.read_text(), program)
    # The random inputs are drawn in advance, so that drawing them is not timed.
    draw, drawn = program["normal"], {}
    for seed in (1, 2, 3):
        drawn[seed] = draw(seed, [16, 16])
    program["normal"] = lambda seed, _shape: drawn[seed]
    start = time.perf_counter()
    for _ in range(rounds):
        program["run"]()
    return (time.perf_counter() - start) / rounds


def main() -> None:
    torch.set_num_threads(1)
    torch.compile = lambda **_options: lambda function: function
    times = [seconds_for(path, int(sys.argv[2])) for path in Path(sys.argv[1]).glob("*.py")]
    print(sum(times) / len(times))


if __name__ == "__main__":
    main()
