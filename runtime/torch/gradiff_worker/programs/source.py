"""Executes Python source so that Dynamo treats it as it would treat a script on disk."""

import contextlib
import functools
import linecache
import sys
import types
from typing import Any

import torch


def new_main(name: str = "__main__") -> dict[str, Any]:
    """Installs a new module of this name and returns its globals.

    Dynamo finds a function's globals by the name of its module, so a plain dict would not do.
    """
    main = sys.modules[name] = types.ModuleType(name)
    # Dynamo caches modules by name, so it must forget the old one. If a later PyTorch drops this
    # private cache, the error is ignored, since it would make every program a finding.
    with contextlib.suppress(AttributeError):
        torch._dynamo.symbolic_convert._import_module.cache_clear()
    # Dynamo also leaves the module in the globals of each function that it starts to trace from,
    # which for `torch.cond` and the like is one of PyTorch's own.
    for module in _modules_traced_from(len(sys.modules)):
        vars(module).pop(f"__import_{name}", None)
    return vars(main)


@functools.lru_cache(maxsize=1)
def _modules_traced_from(_module_count: int) -> list[types.ModuleType]:
    """Lists PyTorch's loaded modules. The argument renews the list after an import."""
    loaded = list(sys.modules.items())
    return [m for name, m in loaded if name.startswith("torch.") and type(m) is types.ModuleType]


def define(source: str, filename: str, namespace: dict[str, Any]) -> None:
    # Dynamo reads source through `linecache`, for its messages and for some of its decisions.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(_code_of(source, filename), namespace)


def forget_code() -> None:
    """Makes the next `define` compile its source anew, into code that Dynamo has never seen."""
    _code_of.cache_clear()


# The cache avoids compiling the same source again for a program's eager, compiled and float64 runs,
# which follow one another.
@functools.lru_cache(maxsize=1)
def _code_of(source: str, filename: str) -> types.CodeType:
    return compile(source, filename, "exec")
