"""Finds the compiler settings that a script changes, in code or through environment variables.

gradiff undoes such settings one by one to learn which of them a divergence needs.
"""

import builtins
import contextlib
import importlib
import os
import reprlib
import warnings
from collections.abc import Callable
from typing import Any

from gradiff_worker.wire import Message, text

_MODULES = ("torch._dynamo.config", "torch._functorch.config", "torch._inductor.config")
# PyTorch and its libraries read environment variables with these prefixes when they are imported.
_READ_AT_IMPORT = ("TORCH", "PYTORCH_", "TRITON_", "INDUCTOR_", "AOT_", "ATEN_", "OMP_", "MKL_")
# The launcher sets these environment variables itself, and a script's values for them are ignored.
_RESERVED = ("TORCHINDUCTOR_CACHE_DIR", "TORCHINDUCTOR_COMPILE_THREADS", "TRITON_CACHE_DIR")


def stock_settings() -> dict[str, str]:
    """Maps each setting of Dynamo, AOTAutograd and Inductor to the `repr` of its current value.

    Only settings that hold None, a bool, a number or a string are included.
    """
    names = [f"{m}.{key}" for m in _MODULES for key in importlib.import_module(m)._config]
    values = _read(names)
    return {name: repr(value) for name, value in values.items() if _is_literal(value)}


def changed_from(stock: dict[str, str]) -> list[Message]:
    return [
        {"name": name, "value": text(reprlib.repr(value)), "stock": stock[name]}
        for name, value in _read(list(stock)).items()
        if not _is_literal(value) or repr(value) != stock[name]
    ]


def on_variables_before_import(notify: Callable[[dict[str, str]], None]) -> None:
    """Calls `notify` with the environment variables that a script sets before it imports PyTorch.

    The worker has already imported PyTorch, so such variables take effect only after a restart.
    """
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


def _read(names: list[str]) -> dict[str, Any]:
    values = {}
    with warnings.catch_warnings():
        # Reading a deprecated setting would print a warning into the script's output.
        warnings.simplefilter("ignore")
        for name in names:
            package, _, key = name.partition(".config.")
            with contextlib.suppress(AttributeError, ImportError):
                values[name] = getattr(importlib.import_module(f"{package}.config"), key)
    return values


def _is_literal(value: Any) -> bool:
    return value is None or (type(value) in (bool, int, float, str) and repr(value) != "inf")
