"""Runs the Triton kernels that Inductor writes for a GPU on the CPU, in Triton's interpreter.

After `enable()`, `torch.compile` generates Triton code for CPU tensors.

Repros carry a copy of each file of this package inside a raw string. The package therefore has no
subfolders, never contains three single quotes in a row, and depends only on PyTorch, Triton and
NumPy.
"""

import contextlib

from . import block_sizes, h100, launch
from .errors import reason_to_skip

__all__ = ["choose_block_sizes", "disable", "enable", "is_enabled", "reason_to_skip"]

_active: list[contextlib.ExitStack] = []


def enable() -> None:
    """Patches Inductor until `disable()`. Calling it again does nothing."""
    if _active:
        return
    with contextlib.ExitStack() as patches:
        h100.install(patches)
        launch.install(patches)
        _active.append(patches.pop_all())


def disable() -> None:
    while _active:
        _active.pop().close()


def is_enabled() -> bool:
    return bool(_active)


def choose_block_sizes(seed: int) -> None:
    """Seeds the choice of block sizes for later launches. Seed 0 keeps Inductor's first choice."""
    block_sizes.seed = seed
