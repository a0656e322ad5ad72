"""Float64 copies of tensors, one for each run, kept on the storage so that views share them."""

from typing import Any

import torch

from gradiff_worker.observing.tensor_data import is_plain

# No kernel asks for an address that is a multiple of more elements than this.
_WIDEST_ALIGNMENT = 256


def copy_dtype(dtype: torch.dtype) -> torch.dtype:
    """Integers and bools have twins too, so that indices and masks can flip."""
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def laid_out_like(tensor: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A copy of `values` with the dtype, strides and alignment of `tensor`.

    `empty_like` closes the gaps between rows and fills in expanded dims. Memory-efficient attention
    refuses a mask that has lost its padding in that way.
    """
    offset = tensor.storage_offset() % _WIDEST_ALIGNMENT
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    span = 1 + sum((size - 1) * step for size, step in steps) if tensor.numel() else 0
    # A vectorized kernel may read the padding after the last row too.
    memory = tensor.new_zeros(offset + span + _WIDEST_ALIGNMENT)
    copy = memory.as_strided(tensor.shape, tensor.stride(), offset)
    once = without_repeats(tensor)
    copy[once].copy_(values[once])
    return copy


def without_repeats(tensor: torch.Tensor) -> tuple[slice, ...]:
    """Along an expanded dim there is one element, which `copy_` refuses to write many times."""
    return tuple(slice(None) if step else slice(1) for step in tensor.stride())


def elements_of(tensor: torch.Tensor) -> torch.Tensor:
    """A sparse tensor keeps its elements, and so its twins, in a strided one."""
    return tensor._values() if tensor.is_sparse else tensor


class Float64Copies:
    """A tensor without twins is exact: it has its real values in every run.

    Complex twins are pairs of real ones, so that `view_as_real` and `view_as_complex` share them.
    """

    def __init__(self, runs: int) -> None:
        self._runs = runs

    def has(self, tensor: torch.Tensor) -> bool:
        return self._find(tensor) is not None

    def may_differ(self, tensor: torch.Tensor) -> bool:
        """Whether it may differ between eager and compiled."""
        return self.has(tensor) or bool(self.unfollowed_in(tensor))

    def is_exact(self, tensor: torch.Tensor) -> bool:
        if not self.has(tensor):
            return True
        rows, real = self.read(tensor), tensor.to(copy_dtype(tensor.dtype))
        return bool(((rows == real) | (rows.isnan() & real.isnan())).all())

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        """One row for each run. It may be a view of the twins, or of `tensor`."""
        block = self._find(tensor)
        if block is not None:
            view = self._window(block, tensor)
            return view.conj() if tensor.is_conj() else view.neg() if tensor.is_neg() else view
        exact = tensor.detach().to(copy_dtype(tensor.dtype))
        return exact.expand(self._runs, *tensor.shape)

    def write(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        if not is_plain(tensor) or not tensor.numel() or tensor._is_zerotensor():
            return
        block = self._find(tensor)
        if block is None:
            storage, dtype = tensor.untyped_storage(), tensor.dtype.to_real()
            length = storage.nbytes() // dtype.itemsize
            block = tensor.new_empty((self._runs, length + length % 2), dtype=copy_dtype(dtype))
            if tensor.nbytes < storage.nbytes():
                block[:, :length].copy_(tensor.new_empty(0, dtype=dtype).set_(storage))
            storage.gradiff_copies = (self, dtype, storage.nbytes(), block)
        window = self._window(block, tensor)
        once = (slice(None), *without_repeats(tensor))
        window[once].copy_(values[once].conj() if tensor.is_conj() else values[once])

    def mark_unfollowed(self, tensor: torch.Tensor, op: str) -> None:
        """Notes that the twins of `tensor` lack the rounding of `op`, or of what came before."""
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
        # Twins mean nothing once the bytes are read as another dtype, or resized.
        if entry is None or entry[:3] != (self, tensor.dtype.to_real(), storage.nbytes()):
            return None
        return entry[3]

    def _window(self, block: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_complex():
            block = block.view(torch.complex128)
        return block.as_strided(
            (self._runs, *tensor.shape), (block.shape[1], *tensor.stride()), tensor.storage_offset()
        )


def _memory_of(tensor: torch.Tensor) -> Any:
    return tensor.untyped_storage() if is_plain(tensor) else tensor
