"""Gives every run of a script the same standard input, and reads back what the script printed."""

import io
import os
import sys
from typing import Any

from gradiff_worker.wire import Wire

_LONGEST_LINE = 4096


def set_up_streams(wire: Wire, input_file: str) -> None:
    sys.stdin = io.TextIOWrapper(
        io.BufferedReader(_StandardInput(wire, input_file)), sys.stdin.encoding, sys.stdin.errors
    )
    # stdout and stderr share one file, so stdout is flushed by line to keep their lines in order.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


class _StandardInput(io.RawIOBase):
    """A script's stdin, which gives every run of the script the same input.

    It reads a file in which gradiff saves its own stdin, and at the file's end it asks gradiff to
    append more.
    """

    name = "<stdin>"

    def __init__(self, wire: Wire, path: str) -> None:
        self._wire = wire
        self._file = io.FileIO(path)

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        if count := self._file.readinto(buffer):
            return count
        self._wire.send({"type": "read_input"})
        self._wire.receive()
        return self._file.readinto(buffer) or 0


def last_line_printed() -> str:
    with open("/proc/self/fd/2", "rb") as output:
        output.seek(max(0, output.seek(0, os.SEEK_END) - _LONGEST_LINE))
        return output.read().decode(errors="replace").strip().rpartition("\n")[2]
