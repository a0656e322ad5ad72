"""Measures how the processor time of `gradiff reduce` grows with the size of the program.

Usage: reducer_growth.py [--shapes NAME,...] [--gradiff BINARY] [OPS...]

Each program diverges through one fault planted in the native compiler, so no time goes to PyTorch.
For each size, the table shows the ops left after reduction, the time, and its ratio to the time for
the previous size. When the sizes double, a ratio of 2 is linear growth and 4 is quadratic.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

GRADIFF = Path(__file__).resolve().parent.parent / "build" / "gradiff"
REPEATS = 3


@dataclass
class Builder:
    """Builds the text of a program that calls one compiled function and differentiates its results.

    The function is `f(p)`, and it is called on the input `x`.
    """

    inputs: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    ops: int = 0

    def weight(self, shape: str = "4, 4") -> str:
        name = f"w{len(self.inputs)}"
        seed = len(self.inputs) + 2
        self.inputs.append(f"{name} = tensor(f32, [{shape}], normal, seed={seed}, requires_grad)")
        return name

    def op(self, expression: str) -> str:
        self.ops += 1
        self.body.append(f"t{self.ops} = {expression}")
        return f"t{self.ops}"

    def chain(self, value: str, length: int) -> str:
        """Appends a chain of `length` ops to the tensor named `value`, and returns the last name.

        The ops neither amplify nor hide an error in that tensor or in its gradient.
        """
        for i in range(length):
            value = self.op(("neg({})", "add({}, 0.25)", "mul({}, 1.001)")[i % 3].format(value))
        return value

    def text(self, *results: str) -> str:
        outputs = [f"y{i}" for i in range(len(results))]
        return "\n".join(
            [
                "gradiff 1",
                "x = tensor(f32, [4, 4], normal, seed=1, requires_grad)",
                "c = tensor(f32, [4, 4], normal, seed=0)",
                *self.inputs,
                *self.functions,
                "def f(p) compile {",
                *self.body,
                f"return {', '.join(results)}",
                "}",
                f"{', '.join(outputs)} = f(x)",
                *(f"backward({output}, gradient=c, retain_graph)" for output in outputs),
                "",
            ]
        )


# A Shape builds test programs of one structure, such as a long chain of ops. It takes a rough op
# count, and returns the program's text and the name of the native compiler fault to plant.
Shape = Callable[[int], tuple[str, str]]


def chain(position: float) -> Shape:
    """Returns a builder of op chains in which one op gives a wrong value when compiled.

    `position` places that op: 0 is the start of the chain and 1 is its end.
    """

    def shape(ops: int) -> tuple[str, str]:
        b = Builder()
        value = b.op(f"t({b.chain('p', int(position * (ops - 1)))})")
        return b.text(b.chain(value, ops - b.ops)), "skipped_transpose"

    return shape


def gradient_only(ops: int) -> tuple[str, str]:
    """Builds a chain of ops whose values are right, but whose middle op gets a wrong gradient."""
    b = Builder()
    value = b.op(f"matmul({b.chain('p', ops // 2)}, {b.weight()})")
    return b.text(b.chain(value, ops - b.ops)), "wrong_saved_value"


def wide(ops: int) -> tuple[str, str]:
    """Builds a program of independent chains of ops, one of which is miscompiled.

    Each chain has its own weight, output and backward pass.
    """
    b = Builder()
    count = ops // 50
    results = []
    for i in range(count):
        value = b.chain(b.op(f"mul(p, {b.weight()})"), 24)
        results.append(b.chain(b.op(f"t({value})" if i == count // 3 else f"neg({value})"), 24))
    return b.text(*results), "skipped_transpose"


def residual(ops: int) -> tuple[str, str]:
    """Builds a stack of residual blocks that change shape and dtype. One block is miscompiled."""
    b = Builder()
    up, down = b.weight("4, 8"), b.weight("8, 4")
    count = ops // 8
    value = "p"
    for i in range(count):
        inner = b.op(f"t({value})" if i == count // 3 else f"neg({value})")
        inner = b.op(f"to({b.op(f'matmul({inner}, {up})')}, f64)")
        inner = b.op(f"to({b.op(f'sin({inner})')}, f32)")
        inner = b.op(f"mul({b.op(f'matmul({inner}, {down})')}, 0.001)")
        value = b.op(f"add({value}, {inner})")
    return b.text(value), "skipped_transpose"


def functions(ops: int) -> tuple[str, str]:
    """Builds a chain of calls to different functions, one of which is miscompiled.

    Every second call is inside an `enable_grad` scope.
    """
    b = Builder()
    count = ops // 40
    calls = []
    value = "p"
    for i in range(count):
        result = b.chain(b.op("t(a)" if i == 2 * count // 3 else "neg(a)"), 39)
        b.functions += [f"def g{i}(a) {{", *b.body, f"return {result}", "}"]
        b.body = []
        call = f"r{i} = g{i}({value})"
        calls += ["enable_grad {", call, "}"] if i % 2 else [call]
        value = f"r{i}"
    b.body = calls
    return b.text(value), "skipped_transpose"


def distant_pair(ops: int) -> tuple[str, str]:
    """Builds a program with `mul(v, 2.0)` near its start and `mul(v, 3.0)` near its end.

    The planted fault merges the two as common subexpressions, so the reducer must keep both.
    """
    b = Builder()
    shared = b.chain("p", ops // 8)
    value = b.op(f"sin({b.op(f'mul({shared}, 2.0)')})")
    for _ in range(ops - b.ops - 2):
        value = b.op(f"neg({value})")
    return b.text(b.op(f"add({value}, {b.op(f'mul({shared}, 3.0)')})")), "merged_constants"


SHAPES: dict[str, Shape] = {
    "chain-start": chain(0),
    "chain-middle": chain(0.5),
    "chain-end": chain(1),
    "gradient-only": gradient_only,
    "wide": wide,
    "residual": residual,
    "functions": functions,
    "distant-pair": distant_pair,
}


def reduce(gradiff: Path, program: str, fault: str) -> tuple[float, int]:
    """Returns the seconds of user time that the reduction took, and the ops that it left."""
    options = ("--backend=native", f"--config=native.plant={fault}", "--jobs=1", "--json")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.prog").write_text(program)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        command = [str(gradiff.resolve()), "reduce", "case.prog", *options]
        report = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return seconds, json.loads(report)["op_count"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure how the reducer's time grows.")
    parser.add_argument("ops", nargs="*", type=int, default=[475, 950, 1900])
    parser.add_argument("--shapes", default=",".join(SHAPES))
    parser.add_argument("--gradiff", type=Path, default=GRADIFF)
    options = parser.parse_args()
    print(f"{'shape':15}{'ops':>5}{'left':>6}{'seconds':>9}{'ratio':>7}")
    for name in options.shapes.split(","):
        previous = None
        for ops in sorted(options.ops):
            seconds, left = min(reduce(options.gradiff, *SHAPES[name](ops)) for _ in range(REPEATS))
            ratio = f"{seconds / previous:7.1f}" if previous else ""
            print(f"{name:15}{ops:5}{left:6}{seconds:9.2f}{ratio}", flush=True)
            previous = seconds


if __name__ == "__main__":
    main()
