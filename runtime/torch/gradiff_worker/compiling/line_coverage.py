"""Measures which lines of PyTorch's compiler a program reaches that no earlier program did."""

import inspect
import os
import sys
import types
import zlib
from typing import Any

import torch
from torch._dynamo.eval_frame import skip_code

_PACKAGES = ("_dynamo", "_functorch", "_inductor", "_decomp", "_refs", "_prims", "amp")


class LineCoverage:
    """Records each line of PyTorch's compiler the first time that it runs in this process.

    A recorded line is no longer monitored, so the overhead soon falls to almost nothing. Python
    before 3.12 has no `sys.monitoring`, and no lines are recorded there.
    """

    def __init__(self) -> None:
        self._reached: list[tuple[str, int]] = []
        self._root = os.path.dirname(torch.__file__)
        monitoring = getattr(sys, "monitoring", None)
        if monitoring is None:
            return
        folders = tuple(os.path.join(self._root, package, "") for package in _PACKAGES)

        def note(code: types.CodeType, line: int) -> Any:
            # Only lines inside functions count, and the flag CO_OPTIMIZED identifies those. Lines
            # that run at a module's or class's top level show only that it was imported.
            if code.co_flags & inspect.CO_OPTIMIZED and code.co_filename.startswith(folders):
                self._reached.append((code.co_filename, line))
            return monitoring.DISABLE

        skip_code(note.__code__)
        tool = next(number for number in (3, 4, 2, 1) if monitoring.get_tool(number) is None)
        monitoring.use_tool_id(tool, "gradiff")
        monitoring.register_callback(tool, monitoring.events.LINE, note)
        monitoring.set_events(tool, monitoring.events.LINE)

    def take(self) -> list[int]:
        """Returns the newly reached lines, as hashes that ignore where PyTorch is installed."""
        reached, self._reached = self._reached, []
        return [zlib.crc32(f"{name[len(self._root) :]}:{line}".encode()) for name, line in reached]
