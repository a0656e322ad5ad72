"""Starts and ends a script as the `python` command would, in a process that is already running."""

import ast
import atexit
import builtins
import importlib.util
import io
import os
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradiff_worker.rewrites import without_options
from gradiff_worker.wire import Message, Wire

# Variables that PyTorch and its libraries read when they are imported.
_READ_AT_IMPORT = ("TORCH", "PYTORCH_", "TRITON_", "INDUCTOR_", "AOT_", "ATEN_", "OMP_", "MKL_")
# The launcher sets these itself.
_RESERVED = ("TORCHINDUCTOR_CACHE_DIR", "TORCHINDUCTOR_COMPILE_THREADS", "TRITON_CACHE_DIR")
_LONGEST_LINE = 4096


class CannotStart(Exception):
    """The script has a syntax error, or there is no such module."""


def load(request: Message) -> tuple[types.CodeType, dict[str, Any]]:
    """The code of `python SCRIPT ARGS` or `python -m MODULE ARGS`, and the globals to run it in."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    path, module = request["path"], request["module"]
    sys.argv = ["-m" if module else path, *request["arguments"]]
    sys.path.insert(0, request["folder"])
    if module:
        spec = _find(module)
        sys.argv[0] = path = spec.origin
        vars(main).update(__spec__=spec, __loader__=spec.loader, __package__=spec.parent)
    main.__file__ = os.path.abspath(path)
    try:
        tree = without_options(ast.parse(Path(path).read_bytes()), request["dropped_options"])
        return compile(tree, main.__file__, "exec"), vars(main)
    except (SyntaxError, ValueError) as error:
        place = f"{getattr(error, 'lineno', None) or 1}:{getattr(error, 'offset', None) or 1}"
        raise CannotStart(f"{path}:{place}: {getattr(error, 'msg', error)}") from None


def _find(name: str) -> Any:
    """As with `python -m`, this imports the packages above the module."""
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is not None and spec.submodule_search_locations is not None:
        return _find(f"{name}.__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise CannotStart(f"there is no module '{name}' in {os.getcwd()} or in {sys.executable}")
    return spec


def set_up_streams(wire: Wire, input_file: str) -> None:
    sys.stdin = io.TextIOWrapper(
        io.BufferedReader(_StandardInput(wire, input_file)), sys.stdin.encoding, sys.stdin.errors
    )
    # Both streams go to one file, whose last line should be the last one printed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


class _StandardInput(io.RawIOBase):
    """Every run reads the same input from a file, to which gradiff adds more when asked."""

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


def on_hard_exit(finish: Callable[[int], None]) -> None:
    """Calls `finish` with the status when the script, and not a child of it, calls `os._exit`."""
    hard_exit, process = os._exit, os.getpid()

    def exit_after_finish(status: int) -> Any:
        if os.getpid() == process:
            finish(status)
        hard_exit(status)

    os._exit = exit_after_finish
    # Those of the launcher's imports are not this process's to run.
    atexit._clear()


def shut_down() -> None:
    """Waits for the script's threads and runs its `atexit` handlers."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def on_variables_before_import(notify: Callable[[dict[str, str]], None]) -> None:
    """Reports the variables that the script sets for PyTorch before it imports PyTorch."""
    real_import, before = builtins.__import__, dict(os.environ)

    def watching_import(name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] == "torch" and builtins.__import__ is watching_import:
            builtins.__import__ = real_import
            changed = {
                key: value
                for key, value in os.environ.items()
                if value != before.get(key) and key.startswith(_READ_AT_IMPORT)
            }
            if variables := {key: changed[key] for key in changed if key not in _RESERVED}:
                notify(variables)
        return real_import(name, *args, **kwargs)

    builtins.__import__ = watching_import  # type: ignore[assignment]
