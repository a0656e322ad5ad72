"""Allows for sums and products that overflow on the way in some order of their terms.

A kernel may combine the terms in any order. The sum of 3e38, 3e38 and -3e38 is finite in one order
and infinite in another, and a product that overflows before it meets a zero is NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

_SUMS = {"addbmm", "addmm", "addmv", "baddbmm", "bmm", "cumsum", "dot", "mm", "mv", "nansum", "sum"}
_PRODUCTS = {"cumprod", "prod"}
# Terms below this size cannot overflow float32, even as products of two and in their millions.
_SAFE_TERM = 1e15

# Runs an op in float64, with each of its floating operands passed through the given function.
Rerun = Callable[[Callable[[torch.Tensor], torch.Tensor]], Any]


def may_depend_on_order(name: str, operands: list[torch.Tensor]) -> bool:
    if name not in _SUMS:
        return name in _PRODUCTS and operands[0].is_floating_point()
    floats = [t for t in operands if t.is_floating_point() and t.layout == torch.strided]
    return any(t.numel() and max(t.amax(), -t.amin()) > _SAFE_TERM for t in floats)


def allow_any_order(
    name: str, rerun: Rerun, values: torch.Tensor, runs: range, dtype: torch.dtype
) -> torch.Tensor:
    """Makes some runs' `values` infinite or NaN wherever the worst order of the terms overflows."""
    least = 1 if name in _PRODUCTS else 0
    worst = rerun(lambda tensor: tensor.abs().nan_to_num(0, 0).clamp(min=least))
    # Kernels accumulate narrower dtypes in float32.
    limit = max(torch.finfo(dtype).max, torch.finfo(torch.float32).max)
    changed = values.clone()
    for row, run in enumerate(runs):
        if run % 4:
            overflows = (worst.abs() > limit) & (values[row].abs() <= limit)
            changed[row].masked_fill_(overflows, (math.inf, -math.inf, math.nan)[run % 4 - 1])
            # The float64 runs can overflow too, in an order that is no more right than another.
            changed[row].masked_fill_(worst.isinf() & values[row].isnan(), 0)
    return changed
