"""How the processor time of `gradiff reduce` grows with the size of the program.

Usage: reducer_growth.py [OPS...]. Each program is a chain of that many ops with a fault planted in
the native compiler, so no time goes to PyTorch. An exponent of 2 is quadratic growth.
"""

import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

GRADIFF = str(Path(__file__).resolve().parent.parent / "build" / "gradiff")
OPTIONS = ("--backend=native", "--config=native.plant=ignored_detach", "--jobs=1")
REPEATS = 3


def chain(ops: int) -> str:
    lines = ["gradiff 1", "x = tensor(f32, [4], normal, seed=1, requires_grad)"]
    lines += ["def f(t0) compile {", *(f"  t{i + 1} = sin(t{i})" for i in range(ops))]
    return "\n".join([*lines, f"  y = detach(t{ops})", "  return y", "}", "out = f(x)", ""])


def cpu_seconds(ops: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "chain.prog").write_text(chain(ops))
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        command = [GRADIFF, "reduce", "chain.prog", *OPTIONS]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def main() -> None:
    smallest, *others = sorted(map(int, sys.argv[1:])) or [80, 160, 320, 640]
    base = min(cpu_seconds(smallest) for _ in range(REPEATS))
    print(f"{smallest} ops: {base:.2f} s")
    for ops in others:
        seconds = min(cpu_seconds(ops) for _ in range(REPEATS))
        ratio = seconds / base
        exponent = math.log(ratio, ops / smallest)
        print(f"{ops} ops: {seconds:.2f} s, {ratio:.1f} times as long, exponent {exponent:.1f}")


if __name__ == "__main__":
    main()
