"""Reads the values and the memory of tensors of any layout, dtype and device."""

import ctypes
import hashlib
from collections.abc import Iterable

import torch

_WIRE_DTYPES = {
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
}


def digest(tensors: Iterable[torch.Tensor]) -> str:
    return hashlib.sha1(b"".join(bytes_of(tensor) for tensor in tensors)).hexdigest()


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor is an ordinary strided one, with its values in one readable storage."""
    return (
        tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and torch._C._has_storage(tensor)
        and not torch._is_functional_tensor(tensor)
    )


def strided(tensor: torch.Tensor) -> torch.Tensor:
    """Converts a sparse or quantized tensor to an ordinary one, and returns any other unchanged."""
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the values as a contiguous CPU tensor, in a dtype that the binary can read."""
    tensor = strided(tensor.detach())
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype not in _WIRE_DTYPES:
        tensor = tensor.to(torch.bfloat16 if tensor.is_floating_point() else torch.int64)
    # PyTorch can mark a tensor as all zeros or as negated without writing those values to memory.
    # Cloning such a tensor writes them.
    lazy = tensor._is_zerotensor() or tensor.is_neg()
    return (tensor.clone() if lazy else tensor).cpu().contiguous()


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two tensors that `dense` returned hold the same bits."""
    # A contiguous tensor of one element may have any stride, but `view(dtype)` requires stride 1.
    left, right = (t.as_strided((t.numel(),), (1,)).view(torch.uint8) for t in (a, b))
    return torch.equal(left, right)


def bytes_of(tensor: torch.Tensor) -> memoryview:
    """Returns a view of a contiguous tensor's memory, valid only while the tensor lives."""
    if not tensor.nbytes:
        return memoryview(b"")
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())).cast("B")


def find_aliases(tensors: Iterable[tuple[str, torch.Tensor | None]]) -> dict[str, str]:
    """Maps the label of each tensor that shares memory with an earlier one to that one's label."""
    seen: list[tuple[str, range, torch.Tensor]] = []
    found = {}
    for label, tensor in tensors:
        if tensor is None or not tensor.numel() or not is_plain(tensor) or tensor._is_zerotensor():
            continue
        span = _addresses_of(tensor)
        for other_label, other_span, other in seen:
            is_within_reach = other_span.start < span.stop and span.start < other_span.stop
            if is_within_reach and _share_an_element(tensor, other):
                found[label] = other_label
                break
        seen.append((label, span, tensor))
    return found


def _addresses_of(tensor: torch.Tensor) -> range:
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (reach + 1) * tensor.element_size())


def _share_an_element(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Tells tensors that overlap from those that only interleave, as a matrix's columns do.

    Whether two views interleave depends on their base's layout, which a compiler may choose.
    """
    if a.data_ptr() == b.data_ptr() or (a.is_contiguous() and b.is_contiguous()):
        return True
    start = min(a.data_ptr(), b.data_ptr())
    size = max(_addresses_of(a).stop, _addresses_of(b).stop) - start
    is_used = torch.zeros(size, dtype=torch.bool, device="cpu")

    def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
        width = tensor.element_size()
        strides = [step * width for step in tensor.stride()]
        return is_used.as_strided([*tensor.shape, width], [*strides, 1], tensor.data_ptr() - start)

    bytes_of(a).fill_(True)
    return bool(bytes_of(b).any())
