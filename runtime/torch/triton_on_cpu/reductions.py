"""Implements reductions and scans that combine whole blocks in a tree, as a GPU does.

Triton's interpreter would call the combining function once for each element, which is far too slow.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from . import tape
from .builder import Array

Handles = list[TensorHandle]


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False) -> Any:
    """Replaces `tl.reduce`, by combining the two halves of the axis until one row is left."""
    if not isinstance(input, tuple | tl.tuple):
        return reduce((input,), axis, combine_fn, keep_dims)[0]
    axis = getattr(axis, "value", axis)
    shape = input[0].handle.data.shape
    reduced = range(len(shape)) if axis is None else [axis % len(shape)]
    sizes = [1 if d in reduced else n for d, n in enumerate(shape) if keep_dims or d not in reduced]
    rows = [tensor.handle for tensor in input]
    rows = _each(rows, np.ravel) if axis is None else _each(rows, np.moveaxis, axis, 0)
    while half := len(rows[0].data) // 2:
        rows = _combine(combine_fn, input, _part(rows, 0, half), _part(rows, half, None))
    return _blocks(_each(rows, np.reshape, tuple(sizes) or 1), input, sizes)


def scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False) -> Any:
    """Replaces `tl.associative_scan` with the Hillis-Steele scan, in log2(n) array steps."""
    if not isinstance(input, tuple | tl.tuple):
        return scan((input,), axis, combine_fn, reverse)[0]
    axis = getattr(axis, "value", axis)
    step = -1 if reverse else 1
    rows = _part(_each([tensor.handle for tensor in input], np.moveaxis, axis, 0), None, None, step)
    for distance in (2**n for n in range(len(rows[0].data).bit_length() - 1)):
        rest = _combine(combine_fn, input, _part(rows, 0, -distance), _part(rows, distance, None))
        rows = [tape.call(_join, *p) for p in zip(_part(rows, 0, distance), rest, strict=True)]
    rows = _each(_part(rows, None, None, step), np.moveaxis, 0, axis)
    return _blocks(_each(rows, np.ascontiguousarray), input, list(rows[0].data.shape))


def _combine(combine_fn: Any, like: Any, left: Handles, right: Handles) -> Handles:
    """Applies a reduction's combining function to whole arrays at once, and returns the results.

    `combine_fn` expects scalars, so the arrays are wrapped in tensors that claim a scalar type.
    """
    results = combine_fn(*_blocks(left, like, []), *_blocks(right, like, []))
    return [r.handle for r in (results if isinstance(results, tuple | tl.tuple) else (results,))]


def _blocks(handles: Handles, like: Any, shape: list[int]) -> tuple[tl.tensor, ...]:
    return tuple(
        tl.tensor(handle, tl.block_type(tensor.dtype, shape) if shape else tensor.dtype)
        for handle, tensor in zip(handles, like, strict=True)
    )


def _each(handles: Handles, function: Callable[..., Array], *arguments: Any) -> Handles:
    def apply(handle: TensorHandle) -> TensorHandle:
        return TensorHandle(function(handle.data, *arguments), handle.dtype)

    return [tape.call(apply, handle) for handle in handles]


def _part(handles: Handles, *bounds: int | None) -> Handles:
    return _each(handles, np.ndarray.__getitem__, slice(*bounds))


def _join(first: TensorHandle, second: TensorHandle) -> TensorHandle:
    return TensorHandle(np.concatenate([first.data, second.data]), first.dtype)
