"""Prints how many of the lines in a PyTorch source file a campaign reached.

    COMPILER_LINES=DIR PYTHONPATH=bench/lines gradiff fuzz --python PYTHON ...
    PYTHON bench/line_share.py DIR _inductor/codegen/triton.py _inductor/codegen/simd.py

A line counts if it has code and lies in a function's body. With --missed, the script also lists
the functions with the most lines that were not reached.
"""

import argparse
import collections
import importlib.util
import inspect
import types
from collections.abc import Iterator
from pathlib import Path


def function_lines(code: types.CodeType) -> Iterator[tuple[int, str]]:
    """Yields each line number in the functions under `code`, with the name of its function."""
    if code.co_flags & inspect.CO_OPTIMIZED:
        lines = {line for _, _, line in code.co_lines() if line and line != code.co_firstlineno}
        yield from ((line, code.co_name) for line in lines)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from function_lines(constant)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--missed", type=int, default=0, metavar="N")
    arguments = parser.parse_args()
    reached = {line for log in arguments.logs.iterdir() for line in log.read_text().splitlines()}
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        parser.error("run this with the Python whose PyTorch was fuzzed")
    for name in arguments.files:
        source = Path(torch.origin).with_name(name.partition("/")[0]) / name.partition("/")[2]
        lines = dict(function_lines(compile(source.read_text(), name, "exec")))
        missed = [function for line, function in lines.items() if f"{name}:{line}" not in reached]
        hit = len(lines) - len(missed)
        print(f"{name}: {hit} of {len(lines)} lines ({hit / len(lines):.1%})")
        for function, count in collections.Counter(missed).most_common(arguments.missed):
            print(f"  {count:4} {function}")


if __name__ == "__main__":
    main()
