"""Stores a tensor's float64 copies, which are the values that it has in each float64 run.

The copies are attached to the tensor's storage, so that all views of the tensor share them.
"""

from typing import Any

import torch

from gradiff_worker.observing.tensor_data import is_plain

# No kernel needs its data aligned to more than this many elements.
_WIDEST_ALIGNMENT = 256
_FEWEST_WORTH_KEEPING = 1 << 14


def copy_dtype(dtype: torch.dtype) -> torch.dtype:
    """Returns the dtype in which the float64 runs hold the values of a tensor of `dtype`.

    Floats become float64, and integers and bools keep their dtype.
    """
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def laid_out_like(tensor: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Returns a copy of `values` with the dtype, strides and alignment of `tensor`.

    `empty_like` would close the gaps between rows and fill in expanded dims. Memory-efficient
    attention refuses a mask that has lost its padding in that way.
    """
    offset = tensor.storage_offset() % _WIDEST_ALIGNMENT
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    span = 1 + sum((size - 1) * step for size, step in steps) if tensor.numel() else 0
    # Spare elements are allocated after the data, because a vectorized kernel may read the padding
    # that follows the tensor's last row.
    memory = tensor.new_zeros(offset + span + _WIDEST_ALIGNMENT)
    copy = memory.as_strided(tensor.shape, tensor.stride(), offset)
    once = without_repeats(tensor)
    copy[once].copy_(values[once])
    return copy


def without_repeats(tensor: torch.Tensor) -> tuple[slice, ...]:
    """Returns an index into `tensor` that keeps only the first element of each dim of stride 0.

    Use it to write to an expanded tensor, because `copy_` refuses a destination in which several
    elements share one address.
    """
    return tuple(slice(None) if step else slice(1) for step in tensor.stride())


def elements_of(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a sparse COO tensor's stored values. Any other tensor is returned unchanged."""
    return tensor._values() if tensor.is_sparse else tensor


class Float64Copies:
    """Reads and writes each tensor's "copies", which are its values in each of the float64 runs.

    A tensor for which nothing was written has its eager values in every run. A complex number is
    stored as two reals, so that `view_as_real` and `view_as_complex` can share their input's
    copies.
    """

    def __init__(self, runs: int) -> None:
        self._runs = runs
        self.bytes_per_run = 0

    def has(self, tensor: torch.Tensor) -> bool:
        return self._find(tensor) is not None

    def may_differ(self, tensor: torch.Tensor) -> bool:
        """Whether rounding may have made the tensor differ between eager and compiled runs."""
        return self.has(tensor) or bool(self.unfollowed_in(tensor))

    def is_exact(self, tensor: torch.Tensor) -> bool:
        if not self.has(tensor):
            return True
        rows, real = self.read(tensor), tensor.to(copy_dtype(tensor.dtype))
        return bool(((rows == real) | (rows.isnan() & real.isnan())).all())

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the tensor's values in every float64 run, stacked along a new first dim.

        The result may share memory with the stored values or with `tensor` itself.
        """
        block = self._find(tensor)
        if block is not None:
            view = self._window(block, tensor)
            return view.conj() if tensor.is_conj() else view.neg() if tensor.is_neg() else view
        if tensor._is_zerotensor():
            tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        exact = tensor.detach().to(copy_dtype(tensor.dtype))
        return exact.expand(self._runs, *tensor.shape)

    def write(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        """Stores the tensor's values in every run. It may keep `values`, so do not change them."""
        if not is_plain(tensor) or not tensor.numel() or tensor._is_zerotensor():
            return
        block = self._find(tensor)
        if block is None and _can_be_block(values, tensor):
            self._attach(
                tensor, values.as_strided((self._runs, tensor.numel()), (tensor.numel(), 1))
            )
            return
        if block is None:
            storage, dtype = tensor.untyped_storage(), tensor.dtype.to_real()
            length = storage.nbytes() // dtype.itemsize
            block = tensor.new_empty((self._runs, length + length % 2), dtype=copy_dtype(dtype))
            if tensor.nbytes < storage.nbytes():
                block[:, :length].copy_(tensor.new_empty(0, dtype=dtype).set_(storage))
            self._attach(tensor, block)
        window = self._window(block, tensor)
        once = (slice(None), *without_repeats(tensor))
        window[once].copy_(values[once].conj() if tensor.is_conj() else values[once])

    def _attach(self, tensor: torch.Tensor, block: torch.Tensor) -> None:
        self.bytes_per_run += block[0].nbytes
        storage = _memory_of(tensor)
        storage.gradiff_copies = (self, tensor.dtype.to_real(), storage.nbytes(), block)
        _memory_of(block).gradiff_is_block = True

    def mark_unfollowed(self, tensor: torch.Tensor, op: str) -> None:
        """Records that the float64 runs could not simulate `op`, on which `tensor` depends.

        The tensor's envelope may then be too narrow, so the oracle claims no divergence in it.
        """
        _memory_of(tensor).gradiff_unfollowed = (self, op)

    def unfollowed_in(self, tensor: torch.Tensor) -> str:
        owner, op = getattr(_memory_of(tensor), "gradiff_unfollowed", (None, ""))
        return op if owner is self else ""

    def forget(self, tensor: torch.Tensor) -> None:
        memory = _memory_of(tensor)
        memory.gradiff_copies, memory.gradiff_unfollowed = None, (None, "")

    def _find(self, tensor: torch.Tensor) -> torch.Tensor | None:
        if not is_plain(tensor):
            return None
        storage = tensor.untyped_storage()
        entry = getattr(storage, "gradiff_copies", None)
        # The float64 values that are attached to a storage are ignored if another `Float64Copies`
        # wrote them, if the storage has been resized since, or if `tensor` views it as another
        # dtype.
        if entry is None or entry[:3] != (self, tensor.dtype.to_real(), storage.nbytes()):
            return None
        return entry[3]

    def _window(self, block: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_complex():
            block = block.view(torch.complex128)
        return block.as_strided(
            (self._runs, *tensor.shape), (block.shape[1], *tensor.stride()), tensor.storage_offset()
        )


def _can_be_block(values: torch.Tensor, tensor: torch.Tensor) -> bool:
    """Whether `values` can hold the tensor's copies as it is, which saves copying them."""
    return (
        tensor.numel() >= _FEWEST_WORTH_KEEPING
        and tensor.numel() % 2 == 0
        and tensor.dtype in (torch.float32, torch.bfloat16, torch.float16)
        and values.dtype == torch.float64
        and values.shape[1:] == tensor.shape
        and values.stride()[1:] == tensor.stride()
        and (len(values) == 1 or values.stride(0) == tensor.numel())
        and all(
            each.nbytes == each.untyped_storage().nbytes() and not each.is_neg()
            for each in (values, tensor)
        )
        and not hasattr(values.untyped_storage(), "gradiff_is_block")
    )


def _memory_of(tensor: torch.Tensor) -> Any:
    return tensor.untyped_storage() if is_plain(tensor) else tensor
