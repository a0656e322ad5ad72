"""Finds the tensors that a script can reach, under names that are the same in every run."""

import contextlib
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from gradiff_worker import gpu
from gradiff_worker.report import is_plain

_DEEPEST = 5
_MOST_ITEMS = 1000

Named = dict[str, torch.Tensor]


def tensors_under(roots: Iterable[tuple[str, Any]], *, once: bool = True) -> Named:
    """With `once`, a tensor that has several names gets only the first."""
    found: Named = {}
    seen: set[int] = set()

    def visit(name: str, value: Any, depth: int) -> None:
        if isinstance(value, torch.Tensor):
            is_readable = value.is_sparse or (is_plain(value) and not gpu.is_overwritten(value))
            if (id(value) not in seen or not once) and is_readable:
                found.setdefault(name, value)
            seen.add(id(value))
        elif depth < _DEEPEST and id(value) not in seen:
            children = list(itertools.islice(_children(value), _MOST_ITEMS))
            if children:
                seen.add(id(value))
            for suffix, child in children:
                visit(name + suffix, child, depth + 1)

    for name, value in roots:
        visit(name, value, 0)
    return found


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.nn.Module):
        module = getattr(value, "_orig_mod", value)
        for name, tensor in itertools.chain(module.named_parameters(), module.named_buffers()):
            yield "." + name.replace("_orig_mod.", ""), tensor
    elif isinstance(value, torch.optim.Optimizer):
        for index, parameter in enumerate(
            p for group in value.param_groups for p in group["params"]
        ):
            yield f".params[{index}]", parameter
            yield f".state[{index}]", value.state.get(parameter)
    elif isinstance(value, dict):
        # Other keys' text may hold an address.
        yield from (
            (f"[{key!r}]", item) for key, item in value.items() if isinstance(key, str | int)
        )
    elif isinstance(value, list | tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, types.MethodType):
        yield "", value.__self__
    elif isinstance(value, types.FunctionType):
        yield from _captured(value)
    elif _is_users_object(value):
        yield from ((f".{name}", item) for name, item in vars(value).items())


def _captured(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    if hasattr(function, "__wrapped__"):
        yield "", function.__wrapped__
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            yield f".{name}", cell.cell_contents


def _is_users_object(value: Any) -> bool:
    package = str(type(value).__module__).partition(".")[0]
    is_code = isinstance(value, type | types.ModuleType)
    return (
        not is_code
        and package not in ("torch", "builtins", "gradiff_worker")
        and type(value).__dictoffset__ != 0
    )
