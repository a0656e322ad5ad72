"""Corrects the operations of Triton's interpreter where they differ from a GPU's."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from . import libdevice
from .errors import KernelError
from .memory import Memory

Array = Any

# The value that an out-of-bounds load of an integer returns. It fits in 8 bits, and is unlikely to
# be the correct value by chance.
_JUNK = 0x55

_numpy_dtype = functools.cache(interpreter._get_np_dtype)


def numpy_dtype(dtype: Any) -> Any:
    """Returns the NumPy dtype that stores a Triton dtype. Bfloat16 is stored as bits, in uint16."""
    return np.dtype(np.uint64) if dtype.scalar.is_ptr() else _numpy_dtype(dtype.scalar)


def values_of(handle: TensorHandle) -> Array:
    """Returns the numbers that a handle holds, in a dtype that NumPy can compute with."""
    dtype = handle.dtype.scalar
    if dtype.is_fp8():
        raise NotImplementedError("8-bit floats")
    if dtype.is_bf16():
        return (handle.data.astype(np.uint32) << 16).view(np.float32)
    return handle.data


def handle_of(values: Array, dtype: Any) -> TensorHandle:
    """Converts values to a Triton dtype, rounding floats to the nearest and ties to even."""
    if dtype.is_fp8():
        raise NotImplementedError("8-bit floats")
    if not dtype.is_bf16():
        return TensorHandle(values.astype(numpy_dtype(dtype), copy=False), dtype)
    floats = values.astype(np.float32)
    bits = floats.view(np.uint32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return TensorHandle(np.where(np.isnan(floats), 0x7FC0, rounded).astype(np.uint16), dtype)


def scalar(value: Any, dtype: Any) -> tl.tensor:
    with np.errstate(all="ignore"):
        return tl.tensor(handle_of(np.array([value]), dtype), dtype)


class Builder(interpreter.InterpreterBuilder):
    def __init__(self) -> None:
        self._block = threading.local()
        super().__init__()
        # `debug` turns on device assertions, with which Inductor's kernels check their indices.
        # Triton's checks for integer overflow stay off, because Inductor's kernels run without
        # them.
        self.options = interpreter.InterpreterOptions(debug=True, sanitize_overflow=False)
        self.memory = Memory()
        self._atomic = threading.Lock()

    # The index of the running block is thread-local, because the blocks of a cooperative reduction
    # run at the same time, each in its own thread.
    @property
    def grid_idx(self) -> Any:
        return self._block.index

    @grid_idx.setter
    def grid_idx(self, index: Any) -> None:
        self._block.index = index

    def get_bf16(self, value: float) -> TensorHandle:
        return handle_of(np.array([value]), tl.bfloat16)

    def cast_impl(self, source: TensorHandle, target: Any) -> TensorHandle:
        return handle_of(values_of(source), target.scalar)

    def create_fp_to_fp(self, source: TensorHandle, target: Any, rounding: Any) -> TensorHandle:
        if rounding not in (None, ir.ROUNDING_MODE.RTNE):
            raise NotImplementedError("rounding towards zero")
        return self.cast_impl(source, target)

    def binary_op(self, a: TensorHandle, b: TensorHandle, op: Callable[..., Array]) -> TensorHandle:
        if a.data.dtype == b.data.dtype == np.bool_:
            # In Triton, one-bit integers wrap around (1 + 1 is 0), but in NumPy True + True is
            # True. So compute in int8 and keep the lowest bit.
            bits = op(a.data.view(np.int8), b.data.view(np.int8)) & 1
            return TensorHandle(bits.astype(np.bool_), tl.int1)
        result = op(values_of(a), values_of(b))
        return handle_of(result, tl.int1 if result.dtype == np.bool_ else a.dtype.scalar)

    def unary_op(self, a: TensorHandle, op: Callable[[Array], Array]) -> TensorHandle:
        return handle_of(op(values_of(a)), a.dtype.scalar)

    def create_splat(self, block: Any, a: TensorHandle) -> TensorHandle:
        # `reductions.py` passes whole arrays off as Triton scalars, for speed. Such an array is
        # kept as it is, and only a true scalar is broadcast to the block's shape.
        data = a.data if a.data.size > 1 else np.full(tuple(block.shape), a.data.flat[0])
        return TensorHandle(data, a.dtype.scalar)

    def create_erf(self, a: TensorHandle) -> TensorHandle:
        return self.unary_op(a, lambda values: libdevice.call("erf", [values]))

    def create_fma(self, a: TensorHandle, b: TensorHandle, c: TensorHandle) -> TensorHandle:
        return handle_of(libdevice.call("fma", [*map(values_of, (a, b, c))]), c.dtype.scalar)

    def create_dot(self, a: TensorHandle, b: TensorHandle, c: TensorHandle, *_: Any) -> Any:
        product = np.matmul(values_of(a), values_of(b), dtype=c.data.dtype)
        return handle_of(product + c.data, c.dtype.scalar)

    def create_extern_elementwise(
        self, _name: str, _path: str, symbol: str, operands: list[TensorHandle], dtype: Any, _: bool
    ) -> TensorHandle:
        return handle_of(libdevice.call(symbol, [*map(values_of, operands)]), dtype.scalar)

    def create_assert(self, condition: TensorHandle, message: str) -> None:
        if not condition.data.all():
            raise KernelError(f"device-side assertion failed: {message}")

    def create_masked_load(
        self, pointers: TensorHandle, mask: TensorHandle, other: Any, *args: Any, **options: Any
    ) -> TensorHandle:
        outside = self.memory.outside(pointers, mask)
        if outside is None:
            return super().create_masked_load(pointers, mask, other, *args, **options)
        # On a GPU, an out-of-bounds load usually gives junk, which is harmless unless it reaches a
        # result. So do not raise: load the valid elements, and fill the others with junk.
        inside = TensorHandle(mask.data & ~outside, tl.int1)
        loaded = super().create_masked_load(pointers, inside, other, *args, **options)
        junk = handle_of(np.array([np.nan if loaded.dtype.is_floating() else _JUNK]), loaded.dtype)
        return TensorHandle(np.where(outside, junk.data, loaded.data), loaded.dtype)

    def create_masked_store(
        self, pointers: TensorHandle, value: TensorHandle, mask: TensorHandle, *args: Any
    ) -> Any:
        self._require_inside(pointers, mask)
        return super().create_masked_store(pointers, value, mask, *args)

    def create_atomic_rmw(
        self, op: Any, pointers: TensorHandle, value: TensorHandle, mask: TensorHandle, *args: Any
    ) -> TensorHandle:
        self._require_inside(pointers, mask)
        if op != ir.ATOMIC_OP.FADD or value.dtype.scalar.primitive_bitwidth > 16:
            return super().create_atomic_rmw(op, pointers, value, mask, *args)
        with self._atomic:
            return self._add_halves(pointers, value, mask)

    def _add_halves(self, pointers: TensorHandle, value: TensorHandle, mask: TensorHandle) -> Any:
        """Does an atomic add of 16-bit floats, and returns the values that were in memory before.

        Elements that share an address are added one at a time, so that each partial sum is rounded.
        """
        old = np.zeros_like(value.data)
        waiting = np.flatnonzero(mask.data)
        while waiting.size:
            first = np.unique(pointers.data.flat[waiting], return_index=True)[1]
            lanes, waiting = waiting[first], np.delete(waiting, first)
            addresses = pointers.data.flat[lanes]
            every = np.ones(lanes.size, np.bool_)
            zeros = np.zeros(lanes.size, old.dtype)
            old.flat[lanes] = interpreter._interpreter.load(addresses, every, zeros, old.dtype)
            terms = (TensorHandle(data.flat[lanes], value.dtype) for data in (old, value.data))
            interpreter._interpreter.store(addresses, self.create_fadd(*terms).data, every)
        return TensorHandle(old, value.dtype.scalar)

    def _require_inside(self, pointers: TensorHandle, mask: TensorHandle) -> None:
        if self.memory.outside(pointers, mask) is not None:
            raise KernelError("a kernel writes outside the tensors that it was given")


builder = Builder()
