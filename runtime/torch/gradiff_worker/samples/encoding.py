"""Writes arguments, types and results as runtime/torch/samples/encoding.cpp reads them."""

import re
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.wire import Message

AUTOCASTS = (torch.bfloat16, torch.float16)

_MOST_ELEMENTS = 20_000
_MOST_DIMS = 8
_DTYPES = (
    "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 "
    "float8_e4m3fn float8_e5m2 complex64 complex128"
)


class InexpressibleError(ValueError):
    """A call has an argument or a result that gradiff's language cannot hold."""


def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES.split():
        raise InexpressibleError(f"a program cannot hold a tensor of {dtype}")
    return name


def type_of(tensor: torch.Tensor) -> Message:
    if tensor.layout != torch.strided:
        raise InexpressibleError("a program cannot hold a sparse tensor")
    if tensor.numel() > _MOST_ELEMENTS or tensor.dim() > _MOST_DIMS:
        raise InexpressibleError(
            f"a sample's tensors may have at most {_MOST_ELEMENTS} elements and {_MOST_DIMS} dims"
        )
    return {"dtype": dtype_name(tensor.dtype), "shape": list(tensor.shape)}


def encode(value: Any, name_operand: Callable[[torch.Tensor], str]) -> Any:
    """Encodes an argument. Each tensor in it is replaced by the name that `name_operand` gives."""
    if isinstance(value, list | tuple):
        return [encode(item, name_operand) for item in value]
    if isinstance(value, torch.Tensor):
        return {"ref": name_operand(value)}
    if isinstance(value, float):
        return {"real": repr(float(value))}
    if isinstance(value, str) and not re.fullmatch(r"[\w ,.>-]*", value, re.ASCII):
        raise InexpressibleError(
            f"a program's text may hold only letters, digits and _ ,.->: {value!r}"
        )
    if isinstance(value, torch.dtype):
        return {"word": f"torch.{dtype_name(value)}"}
    if isinstance(value, str | torch.memory_format) or value is torch.strided:
        return {"word": str(value)}
    if isinstance(value, torch.device):
        return {"word": "target.device"}
    if value is None:
        return {}
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    raise InexpressibleError(f"a program cannot hold an argument of type {type(value).__name__}")


def tensors_among(result: Any) -> list[torch.Tensor]:
    items = result if isinstance(result, tuple | list) else [result]
    return [item for item in items if isinstance(item, torch.Tensor)]


def results_of(result: Any) -> Message:
    """Describes the shapes of what a call returned. It lists none if no tensor was returned."""
    if not tensors_among(result):
        return {"results": [], "returns_sequence": False}
    is_sequence = isinstance(result, tuple | list)
    shapes = [
        {"shape": type_of(item)["shape"]} if isinstance(item, torch.Tensor) else None
        for item in (result if is_sequence else [result])
    ]
    return {"results": shapes, "returns_sequence": is_sequence}


def variant(
    dtype: torch.dtype, autocast: torch.dtype | None, result: Any, has_backward: bool
) -> list[Any]:
    """Describes a dtype and an autocast state with which a call returned `result`."""
    dtypes = [dtype_name(tensor.dtype) for tensor in tensors_among(result)]
    return [dtype_name(dtype), dtype_name(autocast) if autocast else "", dtypes, has_backward]
