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
    lines = [(str(file), number) for file in _files(paths) for number in _lines_of(file)]
    return {"root": ROOT, "lines": by_file(lines)}


def count_lines() -> Message:
    """Replies with the number of such lines in each file of the packages that a campaign traces."""
    return {"counts": {str(file.relative_to(ROOT)): len(_lines_of(file)) for file in _files([])}}


def _files(paths: list[str]) -> Iterator[Path]:
    for path in (Path(ROOT, each) for each in paths or PACKAGES):
        files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
        yield from (file for file in files if file.suffix == ".py" and file.is_file())


def _lines_of(file: Path) -> list[int]:
    code = importlib.machinery.SourceFileLoader("", str(file)).get_code("")
    return sorted(set(_lines_in_functions(code))) if code else []


def _lines_in_functions(code: types.CodeType) -> Iterator[int]:
    # A function's first line holds only its `def`, for which Python reports no event.
    if code.co_flags & inspect.CO_OPTIMIZED:
        yield from (line for _, _, line in code.co_lines() if line and line != code.co_firstlineno)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _lines_in_functions(constant)
