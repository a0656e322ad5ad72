"""Executes Python source so that Dynamo treats it as it would treat a script on disk."""

import contextlib
import functools
import linecache
import sys
import types
from typing import Any

import torch


def new_main() -> dict[str, Any]:
    """The globals of a new `__main__`. Dynamo finds a function's globals by its module's name."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    # Raising here would make a finding of every program. `gradiff doctor` reports a missing name.
    with contextlib.suppress(AttributeError):
        torch._dynamo.symbolic_convert._import_module.cache_clear()
    return vars(main)


def define(source: str, filename: str, namespace: dict[str, Any]) -> None:
    # Dynamo reads source lines, for its messages and for some of its decisions.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(_code_of(source, filename), namespace)


def forget_code() -> None:
    """Makes the next `define` compile its source anew, into code that Dynamo has never seen."""
    _code_of.cache_clear()


# Both sides and the float64 runs share a run's source.
@functools.lru_cache(maxsize=1)
def _code_of(source: str, filename: str) -> types.CodeType:
    return compile(source, filename, "exec")
