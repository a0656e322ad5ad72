"""Finds the modules, stack frames and identifiers that belong to the user's own code."""

import ast
import contextlib
import functools
import os
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_INSTALLED = ("/site-packages/", "/dist-packages/", os.path.dirname(os.__file__) + "/")
_NEVER_THE_USERS = ("gradiff", "gradiff_worker", "torch", "triton", "triton_on_cpu")


@functools.cache
def is_users(module_name: str) -> bool:
    if module_name == "__main__":
        return True
    file = _file_of(sys.modules.get(module_name))
    return (
        file.endswith(".py")
        and module_name.partition(".")[0] not in _NEVER_THE_USERS
        and not any(part in file for part in _INSTALLED)
        # Modules in Inductor's cache are generated code, and not the user's.
        and not file.startswith(os.environ.get("TORCHINDUCTOR_CACHE_DIR", "\0"))
    )


def modules() -> dict[str, types.ModuleType]:
    """Returns the user's modules by name, with the script first."""
    names = ["__main__", *sorted(filter(is_users, list(sys.modules)))]
    return {name: sys.modules[name] for name in names}


def main_file() -> str:
    return _file_of(sys.modules["__main__"])


def line_in_main() -> int:
    """Returns the innermost line of the script that this thread is running, or 0."""
    return next((f.f_lineno for f in frames() if f.f_code.co_filename == main_file()), 0)


def frames() -> list[types.FrameType]:
    """Returns this thread's stack frames that run the user's code, innermost first."""
    stack = traceback.walk_stack(sys._getframe(1))
    return [frame for frame, _ in stack if is_users(str(frame.f_globals.get("__name__")))]


def identifiers() -> set[str]:
    """Returns the names, attributes and keyword arguments in the user's source files."""
    found = set()
    for module in modules().values():
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(Path(_file_of(module)).read_bytes())):
                found |= {getattr(node, field, None) for field in ("id", "attr", "arg")}
    return {name for name in found if isinstance(name, str)}


def names_in(objects: Iterable[Any]) -> set[str]:
    """Returns the global and attribute names that the functions among `objects` use."""
    functions = (each for each in objects if issubclass(type(each), types.FunctionType))
    return {name for each in functions for name in names_used_by(each.__code__)}


def names_used_by(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_used_by(constant)


def _file_of(module: Any) -> str:
    # The module's dict is read directly, because `getattr` would make a lazy module import itself.
    is_module = issubclass(type(module), types.ModuleType)
    namespace = object.__getattribute__(module, "__dict__") if is_module else {}
    return str(namespace.get("__file__"))
