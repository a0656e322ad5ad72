"""Finds the compiler settings that a script changes, in code or through environment variables.

gradiff undoes such settings one by one to learn which of them a divergence needs.
"""

import builtins
import os
import reprlib
from collections.abc import Callable
from typing import Any

from gradiff_worker.settings import current_values
from gradiff_worker.wire import Message, text

# PyTorch and its libraries read environment variables with these prefixes when they are imported.
_READ_AT_IMPORT = ("TORCH", "PYTORCH_", "TRITON_", "INDUCTOR_", "AOT_", "ATEN_", "OMP_", "MKL_")
# The launcher sets these environment variables itself, and a script's values for them are ignored.
_RESERVED = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


def stock_settings() -> dict[str, str]:
    """Maps each setting of Dynamo, AOTAutograd and Inductor to the `repr` of its current value.

    Only settings that hold None, a bool, a number or a string are included.
    """
    return {name: repr(value) for name, value in current_values().items() if _is_literal(value)}


def changed_from(stock: dict[str, str]) -> list[Message]:
    return [
        {"name": name, "value": text(reprlib.repr(value)), "stock": stock[name]}
        for name, value in current_values().items()
        if name in stock and (not _is_literal(value) or repr(value) != stock[name])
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


def _is_literal(value: Any) -> bool:
    return value is None or (type(value) in (bool, int, float, str) and repr(value) != "inf")
