"""Splits ops that are written in terms of other ops, so that a dispatch mode sees the parts.

Autograd's dispatch keys normally do this. Inference mode skips them, and a mode then receives
`linear`, `conv2d` or `scaled_dot_product_attention` whole. A whole op hides which kernel runs and
at what precision, and a whole `to` or `reshape` claims to be a view.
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
    """Whether eager splits this composite op, as it does unless the device has its own kernel."""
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
