"""Lets a dispatch mode see the ops inside `torch.cond`, `while_loop`, `flex_attention` and others.

These higher-order ops take functions as arguments, and their eager kernels are Python code that
calls the functions.
"""

import sys
from typing import Any
from unittest import mock

import torch

_EAGER_KERNEL = torch._C.DispatchKey.CompositeExplicitAutograd
_TRACING_MODES = tuple(torch._C._TorchDispatchModeKey.__members__.values())


def is_higher_order(op: Any) -> bool:
    return isinstance(op, torch._ops.HigherOrderOperator)


def is_tracing() -> bool:
    """Whether PyTorch is now tracing ops instead of running them on real data.

    For example, eager `torch.cond` traces its branches on fake tensors to build its backward pass.
    """
    return any(torch._C._get_dispatch_mode(key) is not None for key in _TRACING_MODES)


def has_parts(op: Any) -> bool:
    return _EAGER_KERNEL in op.py_kernels


def run_parts(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kernel = op.py_kernels[_EAGER_KERNEL]
    # Some higher-order ops' eager kernels assert that no dispatch mode is active. gradiff's mode
    # must stay active to see the ops inside the kernel, so it is hidden from that assertion.
    module = sys.modules[kernel.__module__]
    with mock.patch.object(module, "_get_current_dispatch_mode", lambda: None, create=True):
        return kernel(*args, **kwargs)
