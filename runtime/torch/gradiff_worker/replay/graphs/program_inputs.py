"""Writes the types, arguments and input tensors of a program, as docs/language.md has them."""

import dataclasses
import itertools
import math
from typing import Any

import torch

from gradiff_worker.float64.copies import without_repeats

# A program's file may take 1 MiB, which holds about this many values.
_MOST_REAL_VALUES = 40_000
_DTYPES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.bool: "bool",
    torch.complex64: "c64",
    torch.complex128: "c128",
    torch.float8_e4m3fn: "f8e4m3",
    torch.float8_e5m2: "f8e5m2",
}


class CannotWrite(Exception):
    """The language has no way to say this."""


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in _DTYPES:
        raise CannotWrite(dtype)
    return _DTYPES[dtype]


@dataclasses.dataclass
class Spelling:
    # Replaces some sizes by smaller ones, wherever they occur.
    sizes: dict[int, int]
    # Whether half precision is replaced by float32, in which a small error stands out.
    widens: bool

    def dtype(self, dtype: torch.dtype) -> torch.dtype:
        return torch.float32 if self.widens and dtype in (torch.bfloat16, torch.float16) else dtype

    def shape(self, shape: Any) -> str:
        return str([self.sizes.get(size, size) for size in shape])

    def highest_index(self, high: int) -> int:
        """Returns a bound for indices that still holds if the indexed size was made smaller."""
        return min([high, *self.sizes.values()])

    def type(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return dtype_name(self.dtype(value.dtype)) + self.shape(value.shape)
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(self.type, value))}]"
        return "none"

    def constant(self, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int):
            return str(self.sizes.get(value, value))
        if isinstance(value, torch.dtype):
            return str(self.dtype(value))
        if isinstance(value, float | torch.memory_format | torch.layout):
            return str(value)
        if isinstance(value, torch.device):
            return "target.device"
        if isinstance(value, str):
            return f'"{value}"'
        raise CannotWrite(value)


class InputWriter:
    """Writes statements that make tensors like the given ones, with seeded or the same values."""

    def __init__(
        self, spelling: Spelling, has_real_values: bool, tensors: list[torch.Tensor]
    ) -> None:
        """`tensors` lists all that will be written. Memory that none of them views is left out."""
        self._tensors = tensors
        self._values_left = _MOST_REAL_VALUES
        self.lines: list[str] = []
        self._spelling = spelling
        self._has_real_values = has_real_values
        self._numbers = itertools.count(1)
        # The flat tensor that stands for each storage which is viewed with `as_strided`.
        self._bases: dict[int, str] = {}

    def write(self, tensor: torch.Tensor, requires_grad: bool, is_shared: bool = False) -> str:
        """Returns the new tensor's name. `is_shared` says that another input shares its memory."""
        layout = _layout_of(tensor)
        if layout is not None and not is_shared:
            return self._new(tensor, [*layout, *["requires_grad"] * requires_grad])
        order = sorted(range(tensor.dim()), key=lambda dim: -tensor.stride(dim))
        if not is_shared and tensor.permute(order).is_contiguous():
            base = self._new(tensor.permute(order), ["requires_grad"] * requires_grad)
            return self._bind(f"permute({base}, {[order.index(dim) for dim in range(len(order))]})")
        if not is_shared and 0 in tensor.stride():
            return self._new(tensor, ["requires_grad"] * requires_grad)
        address = tensor.untyped_storage().data_ptr()
        views = [each for each in self._tensors if each.untyped_storage().data_ptr() == address]
        start = min(each.storage_offset() for each in views)
        if address not in self._bases:
            flat = _viewed_memory(views, start)
            self._bases[address] = self._new(flat, ["requires_grad"] * requires_grad)
        return self._bind(
            f"torch.as_strided({self._bases[address]}, {list(tensor.shape)}, "
            f"{list(tensor.stride())}, {tensor.storage_offset() - start}) "
            f"-> {Spelling({}, self._spelling.widens).type(tensor)}"
        )

    def make_owned(self, name: str) -> bool:
        """Makes a tensor fit to be a module's own. Returns False for a view, which cannot be."""
        index = next(at for at, line in enumerate(self.lines) if line.startswith(f"{name} ="))
        if not self.lines[index].startswith((f"{name} = tensor(", f"{name} = literal(")):
            return False
        self.lines[index] = self.lines[index].replace("requires_grad)", "requires_grad, parameter)")
        return True

    def _new(self, tensor: torch.Tensor, options: list[str]) -> str:
        start = [dtype_name(self._spelling.dtype(tensor.dtype)), self._spelling.shape(tensor.shape)]
        if not self._has_real_values:
            return self._bind(f"tensor({', '.join([*start, self._like(tensor), *options])})")
        self._values_left -= tensor.numel()
        if self._values_left < 0:
            raise CannotWrite(tensor.shape)
        parts = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
        values = [
            int(each) if isinstance(each, bool) else each for each in parts.flatten().tolist()
        ]
        return self._bind(f"literal({', '.join([*start, str(values), *options])})")

    def _like(self, tensor: torch.Tensor) -> str:
        """Describes seeded values of the same rough size. One digit gives nothing of them away."""
        seed = f"seed={len(self.lines) + 1}"
        if not tensor.numel():
            return "zeros"
        if not (tensor.is_floating_point() or tensor.is_complex()):
            high = max(int(tensor.max()) + 1, 1)
            return f"integers, {seed}, high={self._spelling.highest_index(high)}"
        values = (tensor.abs() if tensor.is_complex() else tensor).double().nan_to_num(0, 0, 0)
        spread, mean = (_one_digit(each) for each in torch.std_mean(values, correction=0))
        if spread == 0:
            return f"ones, scale={mean}"
        if values.min() >= 0 and not tensor.is_complex():
            return f"unit, {seed}, scale={_one_digit(values.max())}"
        return f"normal, {seed}, scale={spread}"

    def _bind(self, expression: str) -> str:
        name = f"x{next(self._numbers)}"
        self.lines.append(f"{name} = {expression}")
        return name


def _viewed_memory(views: list[torch.Tensor], start: int) -> torch.Tensor:
    """Returns the views' memory from the element `start` on, with zeros between their elements."""
    end = max(
        each.storage_offset()
        + sum((n - 1) * s for n, s in zip(each.shape, each.stride(), strict=True))
        for each in views
    )
    flat = views[0].new_zeros(max(end + 1 - start, 0))
    for each in views:
        once = without_repeats(each)
        flat.as_strided(each.shape, each.stride(), each.storage_offset() - start)[once] = each[once]
    return flat


def _layout_of(tensor: torch.Tensor) -> list[str] | None:
    if tensor.is_contiguous():
        return []
    if tensor.dim() > 1 and tensor.mT.is_contiguous():
        return ["layout=transposed"]
    if tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last):
        return ["layout=channels_last"]
    return None


def _one_digit(number: torch.Tensor) -> float:
    return float(f"{float(number):.0e}") if math.isfinite(number) else 1.0
