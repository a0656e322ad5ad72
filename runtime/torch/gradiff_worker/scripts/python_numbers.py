"""Watches values that pass between tensors and Python, where no dispatch mode can see them."""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.float64.runs import Float64Runs
from gradiff_worker.scripts import user_code

_READERS = ("item", "tolist", "__float__", "__int__")


def on_read(notify: Callable[[], None]) -> None:
    """Calls `notify` whenever a tensor's value becomes a Python number, except in an optimizer."""

    def read(method: Callable[..., Any], tensor: torch.Tensor) -> Any:
        if not str(sys._getframe(2).f_globals.get("__name__")).startswith("torch.optim"):
            notify()
        return method(tensor)

    _replace_readers(read)


def read_from_copies(float64: Float64Runs) -> None:
    """Makes `item()`, `tolist()`, `float()` and `int()` return a tensor's value in a float64 run.

    Python can continue with only one value, so `float64` must be computing a single run.
    """

    def read(method: Callable[..., Any], tensor: torch.Tensor) -> Any:
        if not float64.has_copies(tensor):
            return method(tensor)
        with float64.paused():
            float64.unfollowed = float64.unfollowed or float64.unfollowed_in(tensor)
            return method(float64.copies_of(tensor)[0])

    _replace_readers(read)


def watch_numpy(float64: Float64Runs) -> None:
    def read(method: Callable[..., Any], tensor: torch.Tensor, **options: Any) -> Any:
        float64.note_read_by_numpy(tensor)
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
