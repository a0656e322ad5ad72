"""Finds the compiler settings that a script changes, so that experiments can undo them."""

import contextlib
import importlib
import reprlib
import warnings
from typing import Any

from gradiff_worker.wire import Message, text

_MODULES = ("torch._dynamo.config", "torch._functorch.config", "torch._inductor.config")


def stock_settings() -> dict[str, str]:
    """The settings whose values are plain literals, as Python source by their full names."""
    names = [f"{m}.{key}" for m in _MODULES for key in importlib.import_module(m)._config]
    values = _read(names)
    return {name: repr(value) for name, value in values.items() if _is_literal(value)}


def changed_from(stock: dict[str, str]) -> list[Message]:
    return [
        {"name": name, "value": text(reprlib.repr(value)), "stock": stock[name]}
        for name, value in _read(list(stock)).items()
        if not _is_literal(value) or repr(value) != stock[name]
    ]


def _read(names: list[str]) -> dict[str, Any]:
    values = {}
    with warnings.catch_warnings():
        # Reading a deprecated setting warns.
        warnings.simplefilter("ignore")
        for name in names:
            package, _, key = name.partition(".config.")
            with contextlib.suppress(AttributeError, ImportError):
                values[name] = getattr(importlib.import_module(f"{package}.config"), key)
    return values


def _is_literal(value: Any) -> bool:
    return value is None or (type(value) in (bool, int, float, str) and repr(value) != "inf")
