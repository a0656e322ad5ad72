"""Lists the lines of PyTorch's source that a campaign could reach."""

import importlib.machinery
import inspect
import types
from collections.abc import Iterator
from pathlib import Path

from gradiff_worker.compiling.line_coverage import PACKAGES, ROOT, by_file
from gradiff_worker.wire import Message


def list_lines(paths: list[str]) -> Message:
    """Replies with the lines inside functions, for files or folders such as "torch/_inductor".

    With no paths, it lists all the packages that a campaign traces.
    """
    lines: list[tuple[str, int]] = []
    for path in (Path(ROOT, each) for each in paths or PACKAGES):
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            if file.suffix == ".py" and file.is_file():
                code = importlib.machinery.SourceFileLoader("", str(file)).get_code("")
                numbers = sorted(set(_lines_in_functions(code))) if code else []
                lines += [(str(file), number) for number in numbers]
    return {"root": ROOT, "lines": by_file(lines)}


def _lines_in_functions(code: types.CodeType) -> Iterator[int]:
    # A function's first line holds only its `def`, for which Python reports no event.
    if code.co_flags & inspect.CO_OPTIMIZED:
        yield from (line for _, _, line in code.co_lines() if line and line != code.co_firstlineno)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _lines_in_functions(constant)
