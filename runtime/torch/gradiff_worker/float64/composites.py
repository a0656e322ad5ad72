"""Splits composite ops, which PyTorch defines in terms of other ops, into those other ops.

PyTorch normally does this before a dispatch mode sees the op. In inference mode it does not, and
the dispatch mode receives `linear` or `conv2d` unsplit, which hides which kernels run and at what
precision. An unsplit `to` or `reshape` also claims to be a view even when it copies.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import enable_reentrant_dispatch


@functools.cache
def has_kernel(op: Any, key: str) -> bool:
    """Whether the dispatcher has a kernel for `op` under the dispatch key of that name."""
    name = op.name()
    # Some ops, such as `prim.device`, are unknown to the dispatcher.
    return torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(
        name, key
    )


def is_composite(op: Any) -> bool:
    return has_kernel(op, "CompositeImplicitAutograd")


def is_split_on(op: Any, operands: list[torch.Tensor]) -> bool:
    """Whether eager runs this composite op by calling the ops that it is made of.

    It does so unless the op has a kernel of its own for the operands' device.
    """
    keys = {tensor.device.type.upper() for tensor in operands} & {"CPU", "CUDA"}
    return not any(has_kernel(op, key) for key in keys)


def run_parts(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _callers_autocast(op):
        # `op.decompose` prefers the compiler's Python decompositions, which eager does not run.
        return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


@contextlib.contextmanager
def _callers_autocast(op: Any) -> Iterator[None]:
    """Turns the caller's autocast back on, which PyTorch turns off inside a dispatch mode.

    In eager, autocast applies to the parts of a composite op that has no autocast rule of its own.
    """
    with enable_reentrant_dispatch():
        devices = [
            device
            for device in ("cpu", "cuda")
            if torch.is_autocast_enabled(device) and not has_kernel(op, f"Autocast{device.upper()}")
        ]
    with contextlib.ExitStack() as stack:
        for device in devices:
            stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            torch.set_autocast_enabled(device, True)
        yield
