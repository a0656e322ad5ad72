"""Starts and ends a script as the `python` command would, in a process that is already running."""

import ast
import atexit
import importlib.util
import os
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradiff_worker.scripts.rewrites import without_options
from gradiff_worker.wire import Message


class CannotStart(Exception):
    """The script has a syntax error, or there is no such module."""


def load(request: Message) -> tuple[types.CodeType, dict[str, Any]]:
    """Returns the code and the globals for `python SCRIPT ARGS` or `python -m MODULE ARGS`."""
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
    """Returns a module's spec. Like `python -m`, the search imports the parent packages."""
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


def on_hard_exit(finish: Callable[[int], None]) -> None:
    """Calls `finish` with the status when the script, and not a child of it, calls `os._exit`."""
    hard_exit, process = os._exit, os.getpid()

    def exit_after_finish(status: int) -> Any:
        if os.getpid() == process:
            finish(status)
        hard_exit(status)

    os._exit = exit_after_finish
    # Exit handlers that were registered before the fork belong to the launcher, and must not run
    # here.
    atexit._clear()


def shut_down() -> None:
    """Waits for the script's threads and runs its `atexit` handlers."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def undo_shut_down() -> None:
    """Allows pools of threads and processes again, which PyTorch needs to compile a replay."""
    for module, flag in [
        ("threading", "_SHUTTING_DOWN"),
        ("concurrent.futures.thread", "_shutdown"),
        ("concurrent.futures.process", "_global_shutdown"),
    ]:
        if module in sys.modules:
            setattr(sys.modules[module], flag, False)
    if inductor := sys.modules.get("torch._inductor.async_compile"):
        inductor.AsyncCompile.pool.cache_clear()
