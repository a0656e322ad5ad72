"""Reads and changes the compiler's settings by full name, as `--config` gives them."""

import ast
import contextlib
import functools
import importlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from gradiff_worker.wire import Message

_MODULES = ("torch._dynamo.config", "torch._functorch.config", "torch._inductor.config")


def resolve_setting(name: str) -> tuple[Any, str]:
    """Returns the object and attribute behind a name like `torch._inductor.config.cpp.simdlen`."""
    package, _, path = name.partition(".config.")
    *groups, key = path.split(".")
    return functools.reduce(getattr, groups, importlib.import_module(f"{package}.config")), key


def apply_setting(name: str, value: str) -> None:
    """Sets a setting from the source of a Python literal, which may include `torch` dtypes."""
    holder, key = resolve_setting(name)
    setattr(holder, key, ast.literal_eval(_DTypes().visit(ast.parse(value, mode="eval"))))


class _DTypes(ast.NodeTransformer):
    """Turns names like `torch.half` into constants, so that `ast.literal_eval` accepts them."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dtype: Any = vars(torch).get(node.attr)
        is_dtype = ast.unparse(node.value) == "torch" and isinstance(dtype, torch.dtype)
        return ast.Constant(dtype) if is_dtype else node


def restore_on_exit(stack: contextlib.ExitStack, name: str) -> None:
    """Makes `stack`, when it closes, put the setting back to the value that it has now."""
    place = resolve_setting(name)
    stack.callback(setattr, *place, getattr(*place))


@contextlib.contextmanager
def settings_applied(settings: list[Message]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for setting in settings:
            restore_on_exit(undo, setting["name"])
            apply_setting(setting["name"], setting["value"])
        yield


def current_values() -> dict[str, Any]:
    """Maps the name of each setting of Dynamo, AOTAutograd and Inductor to its value."""
    values = {}
    with warnings.catch_warnings():
        # Reading a deprecated setting would print a warning into the script's output.
        warnings.simplefilter("ignore")
        for package in _MODULES:
            module = importlib.import_module(package)
            for key in module._config:
                with contextlib.suppress(AttributeError, ImportError):
                    values[f"{package}.{key}"] = getattr(module, key)
    return values


@contextlib.contextmanager
def values_applied(values: dict[str, Any]) -> Iterator[None]:
    """Gives settings the values that `current_values` returned earlier."""
    with contextlib.ExitStack() as undo:
        for name, value in current_values().items():
            if values.get(name, value) is not value:
                restore_on_exit(undo, name)
                setattr(*resolve_setting(name), values[name])
        yield


def require_setting(name: str) -> None:
    """Raises AttributeError or ImportError unless this PyTorch has a setting of that name."""
    getattr(*resolve_setting(name))
    package, _, path = name.partition(".config.")
    # A config module also has attributes that are not settings, such as functions and imports.
    declared = getattr(importlib.import_module(f"{package}.config"), "_config", None)
    if declared is not None and path not in declared:
        raise AttributeError(f"{name} is not a setting")
