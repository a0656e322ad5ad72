"""Lets the float64 runs follow values that leave tensors and become Python numbers."""

import functools
import pkgutil
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker import user_code
from gradiff_worker.shadow import Shadow

_READERS = ("item", "tolist", "__float__", "__int__")


def on_read(notify: Callable[[], None]) -> None:
    """Calls `notify` whenever a tensor's value becomes a Python number, except in an optimizer."""

    def read(method: Callable[..., Any], tensor: torch.Tensor) -> Any:
        if not str(sys._getframe(2).f_globals.get("__name__")).startswith("torch.optim"):
            notify()
        return method(tensor)

    _replace_readers(read)


def read_from_twins(shadow: Shadow) -> None:
    """The script gets the twin's value and computes with that. So `shadow` must have one run."""

    def read(method: Callable[..., Any], tensor: torch.Tensor) -> Any:
        if not shadow.has_twins(tensor):
            return method(tensor)
        with shadow.paused():
            shadow.unfollowed = shadow.unfollowed or shadow.unfollowed_in(tensor)
            return method(shadow.twins_of(tensor)[0])

    _replace_readers(read)


def watch_numpy(shadow: Shadow) -> None:
    def read(method: Callable[..., Any], tensor: torch.Tensor, **options: Any) -> Any:
        shadow.note_read_by_numpy(tensor)
        return method(tensor, **options)

    _replace("numpy", read)


def on_clock(notify: Callable[[], None]) -> None:
    """Calls `notify` whenever the user's code reads the time."""

    def read(clock: Callable[[], float]) -> float:
        if user_code.is_users(str(sys._getframe(1).f_globals.get("__name__"))):
            notify()
        return clock()

    for clock in ("time", "monotonic", "perf_counter", "process_time"):
        for name in (clock, f"{clock}_ns"):
            setattr(time, name, functools.partial(read, getattr(time, name)))


def _replace_readers(read: Callable[..., Any]) -> None:
    for name in _READERS:
        _replace(name, read)


def _replace(name: str, read: Callable[..., Any]) -> None:
    method = getattr(torch.Tensor, name)
    setattr(torch.Tensor, name, lambda tensor, **options: read(method, tensor, **options))


def keep_optimizer_steps_in_tensors(in_compiled_call: Callable[[], bool]) -> None:
    """Makes PyTorch's optimizers compute as they do when they are compiled.

    Eager computes Adam's `1 - beta ** step` with Python's doubles. Compiled, it is float32
    arithmetic on the tensor `step`, which loses three digits.
    """

    get_value = sys.modules["torch.optim.optimizer"]._get_value
    add_quotients = torch._foreach_addcdiv_

    def get_value_unless_compiled(value: Any) -> Any:
        return value if in_compiled_call() else get_value(value)

    def add_quotients_scaled_by_tensors(*args: Any, **kwargs: Any) -> Any:
        # Its factors may be a list of numbers or one tensor, but no list of tensors.
        if len(args) == 4 and isinstance(args[3], list) and any(map(torch.is_tensor, args[3])):
            args = (*args[:3], torch.stack([torch.as_tensor(x).cpu() for x in args[3]]))
        return add_quotients(*args, **kwargs)

    torch._foreach_addcdiv_ = add_quotients_scaled_by_tensors
    for info in pkgutil.iter_modules(torch.optim.__path__):
        module = sys.modules.get(f"torch.optim.{info.name}")
        if module and hasattr(module, "_get_value"):
            vars(module)["_get_value"] = get_value_unless_compiled
