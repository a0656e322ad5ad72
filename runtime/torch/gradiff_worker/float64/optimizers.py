"""Makes optimizers in the float64 runs suffer the rounding errors that compiled ones have."""

import contextlib
import functools
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import torch


def optimizer_steps_in_tensors(in_compiled_call: Callable[[], bool]) -> contextlib.ExitStack:
    """Makes optimizers inside compiled calls compute with the tensor `step`, not a Python number.

    Eager computes Adam's `1 - beta ** step` with Python's doubles. Compiled code does float32
    arithmetic on the tensor `step`, which loses three digits. Closing the result undoes this.
    """

    get_value = sys.modules["torch.optim.optimizer"]._get_value
    add_quotients = torch._foreach_addcdiv_

    def get_value_unless_compiled(value: Any) -> Any:
        return value if in_compiled_call() else get_value(value)

    def add_quotients_scaled_by_tensors(*args: Any, **kwargs: Any) -> Any:
        # An optimizer whose `step` stays a tensor passes its scale factors as a list of tensors.
        # `_foreach_addcdiv_` takes only a list of numbers or one tensor, so the list is stacked.
        if len(args) == 4 and isinstance(args[3], list) and any(map(torch.is_tensor, args[3])):
            args = (*args[:3], torch.stack([torch.as_tensor(x).cpu() for x in args[3]]))
        return add_quotients(*args, **kwargs)

    undo = contextlib.ExitStack()

    def replace(module: Any, name: str, function: Callable[..., Any]) -> None:
        undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, function)

    replace(torch, "_foreach_addcdiv_", add_quotients_scaled_by_tensors)
    for module in _modules_that_read_steps():
        replace(module, "_get_value", get_value_unless_compiled)
    return undo


@functools.cache
def _modules_that_read_steps() -> list[Any]:
    names = (f"torch.optim.{info.name}" for info in pkgutil.iter_modules(torch.optim.__path__))
    return [sys.modules[name] for name in names if hasattr(sys.modules.get(name), "_get_value")]
