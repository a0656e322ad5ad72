"""Measures which lines of PyTorch's compiler a program reaches that no earlier program did."""

import functools
import inspect
import os
import sys
import types
import zlib
from collections.abc import Iterable
from typing import Any

import torch

from gradiff_worker.wire import Message

# The folder that holds the package `torch`. gradiff names files relative to it.
ROOT = os.path.dirname(os.path.dirname(torch.__file__))
PACKAGES = tuple(
    f"torch/{name}/"
    for name in ("_dynamo", "_functorch", "_inductor", "_decomp", "_refs", "_prims", "amp")
)


class LineCoverage:
    """Records each line of PyTorch's compiler the first time that it runs in this process.

    A recorded line is no longer monitored, so the overhead soon falls to almost nothing. Python
    before 3.12 has no `sys.monitoring`, and no lines are recorded there.
    """

    def __init__(self) -> None:
        self._new: list[tuple[str, int]] = []
        self._in_focus: set[tuple[str, int]] = set()
        self._focus_files: set[str] = set()
        self._monitoring: Any = getattr(sys, "monitoring", None)
        if self._monitoring is None:
            return
        folders = tuple(os.path.join(ROOT, package) for package in PACKAGES)
        disable = self._monitoring.DISABLE

        def note(code: types.CodeType, line: int) -> Any:
            # Only lines inside functions count, and the flag CO_OPTIMIZED identifies those. Lines
            # that run at a module's or class's top level show only that it was imported.
            if not code.co_flags & inspect.CO_OPTIMIZED:
                return disable
            if code.co_filename in self._focus_files:
                self._in_focus.add((code.co_filename, line))
                return None
            if code.co_filename.startswith(folders):
                self._new.append((code.co_filename, line))
            return disable

        self._callback = note
        self._tool = next(n for n in (3, 4, 2, 1) if self._monitoring.get_tool(n) is None)
        self._monitoring.use_tool_id(self._tool, "gradiff")
        self._monitoring.register_callback(self._tool, self._monitoring.events.LINE, note)
        self._monitoring.set_events(self._tool, self._monitoring.events.LINE)

    def follow_programs(self, focus_files: list[str]) -> None:
        """Prepares for running programs. Lines in `focus_files` are recorded for every program."""
        from torch._dynamo.eval_frame import skip_code

        if self._monitoring is None:
            return
        skip_code(self._callback.__code__)
        self._focus_files = {os.path.join(ROOT, name) for name in focus_files}
        if focus_files:
            self._monitoring.restart_events()

    def stop(self) -> None:
        if self._monitoring is not None:
            self._monitoring.set_events(self._tool, 0)

    def take(self) -> Message:
        """Returns the lines that were recorded since the last call."""
        new, self._new = self._new, []
        in_focus, self._in_focus = self._in_focus, set()
        return by_file([*new, *sorted(in_focus)])


@functools.cache
def line_coverage() -> LineCoverage:
    """Returns this process's coverage, which starts to record at the first call."""
    return LineCoverage()


def stop_if_started() -> None:
    if line_coverage.cache_info().currsize:
        line_coverage().stop()


def relative_path(file: str) -> str:
    return os.path.relpath(file, ROOT)


def by_file(lines: Iterable[tuple[str, int]]) -> Message:
    """Groups lines by file, each as its number and its id, which campaign folders store."""
    grouped: Message = {}
    for file, number in lines:
        name = file[len(ROOT) + 1 :]
        line_id = zlib.crc32(f"{name.removeprefix('torch')}:{number}".encode())
        grouped.setdefault(name, []).append((number, line_id))
    return grouped
