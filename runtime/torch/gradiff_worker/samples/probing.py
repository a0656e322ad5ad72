"""Learns by experiment how far a sample can be varied: in its values, strides and dtypes.

OpInfo states few of an op's preconditions, and a new release's ops must need no code here.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.samples import encoding
from gradiff_worker.samples.encoding import InexpressibleError, tensors_among
from gradiff_worker.samples.template import Template
from gradiff_worker.wire import Message

# Each maps normal numbers into a range of program/language/op.h. The widest range comes first.
_RANGES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "any": lambda x: x,
    "positive": lambda x: x.abs() + 0.5,
    "signed_unit": lambda x: 0.9 * x.sin(),
    "unit": torch.sigmoid,
    "above_one": lambda x: x.abs() + 1.5,
}
_MOST_LISTED_VALUES = 500
_LISTED_DIGITS = 5


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def listed(tensor: torch.Tensor) -> list[Any]:
    """Returns a tensor's elements for a `literal`, with two numbers for a complex one."""
    if tensor.numel() > _MOST_LISTED_VALUES:
        raise InexpressibleError("its samples need particular values, and too many to list")
    if not is_inexact(tensor):
        return tensor.flatten().long().tolist()
    parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    numbers = [float(f"{x:.{_LISTED_DIGITS}g}") for x in parts.flatten().tolist()]
    return [x if math.isfinite(x) else {"real": repr(x)} for x in numbers]


class Probe:
    """Experiments on one sample, whose data has the dtype `dtype`. It raises if the call fails."""

    def __init__(self, template: Template, dtype: torch.dtype, is_elementwise: bool) -> None:
        self._template, self._dtype, self._is_elementwise = template, dtype, is_elementwise
        self._operands = template.operands
        copies = [tensor.clone() for tensor in self._operands]
        self._result = template.run(copies)
        self._results = encoding.results_of(self._result)
        if not self._results["results"]:
            raise InexpressibleError("it returns no tensor")
        if not all(map(_is_same, copies, self._operands)) or any(t._version for t in copies):
            raise InexpressibleError("it writes to an operand")
        self._shapes = [tensor.shape for tensor in tensors_among(self._result)]
        # The range from which each operand's values may be drawn. It is None where they must stay.
        self._ranges: list[str | None] = [None] * len(self._operands)
        self._differentiable = [is_inexact(tensor) for tensor in self._operands]

    def describe(self, info: Any, keeps_values: bool, is_structure_only: bool) -> Message:
        if not keeps_values and not self._has_data_dependent_shape():
            self._find_ranges(must_stay_finite=not is_structure_only)
        has_backward = self._find_differentiable()
        operands = {str(i): self._describe_operand(i) for i in range(len(self._operands))}
        has_one_shape = len({*self._shapes, *(tensor.shape for tensor in self._operands)}) == 1
        return {
            "arguments": self._template.arguments,
            "operands": operands,
            **self._results,
            "variants": self._variants(info, has_backward),
            "is_elementwise": self._is_elementwise
            and has_one_shape
            and all(self._ranges)
            and self._takes_other_shapes(),
            "needs_contiguous": self._needs_contiguous(),
            "needs_generic_values": self._needs_generic_values(),
        }

    def _describe_operand(self, index: int) -> Message:
        tensor, within = self._operands[index], self._ranges[index]
        described = encoding.type_of(tensor)
        described |= {"range": within} if within else {"values": listed(tensor)}
        if tensor.dtype == self._dtype and self._is_data(tensor):
            described["takes_variants_dtype"] = True
        if not self._differentiable[index]:
            described["is_differentiable"] = False
        return described

    def _is_data(self, tensor: torch.Tensor) -> bool:
        """Whether the operand holds data, and not indices, offsets or a mask."""
        return is_inexact(tensor) or self._is_elementwise

    def _drawn(self, dtype: torch.dtype, flipped: bool = False) -> list[torch.Tensor]:
        """Draws operands as a program would, with `dtype` in place of the sample's."""
        drawn = []
        for tensor, within in zip(self._operands, self._ranges, strict=True):
            wanted = (
                dtype if tensor.dtype == self._dtype and self._is_data(tensor) else tensor.dtype
            )
            if within is None:
                drawn.append(tensor.to(wanted, copy=True))
                continue
            noise = torch.randn(tensor.shape, device=tensor.device)
            # A few elements could be within an op's domain by luck, so one draw is far below zero.
            values = _RANGES[within](-1.2 - noise.abs() if flipped else noise)
            if wanted.is_complex:
                values = torch.complex(values, _RANGES[within](torch.randn_like(noise)))
            elif not wanted.is_floating_point:
                values = values.long() if within == "any" else values.abs().long() + 1
            drawn.append(values.to(wanted))
        return drawn

    def _try(self, operands: list[torch.Tensor], autocast: torch.dtype | None = None) -> Any:
        """Returns the call's result, or None if it fails or gives other shapes than the sample."""
        try:
            result = self._template.run(operands, autocast)
            for tensor in tensors_among(result):
                encoding.dtype_name(tensor.dtype)
        except Exception:
            return None
        return (
            result if [tensor.shape for tensor in tensors_among(result)] == self._shapes else None
        )

    def _find_ranges(self, must_stay_finite: bool) -> None:
        must_stay_finite = must_stay_finite and _is_finite(self._result)

        def works() -> bool:
            results = (self._try(self._drawn(self._dtype, flipped)) for flipped in (True, False))
            return all(r is not None and (not must_stay_finite or _is_finite(r)) for r in results)

        self._ranges = ["any" if self._is_data(tensor) else None for tensor in self._operands]
        if works():
            return
        self._ranges = [None] * len(self._operands)
        for index, tensor in enumerate(self._operands):
            for within in [*_RANGES, None] if self._is_data(tensor) else []:
                self._ranges[index] = within
                if within and works():
                    break

    def _backward_result(self, dtype: torch.dtype) -> Any:
        """Returns the result of a call whose backward pass works, or else None."""
        operands = self._drawn(dtype)
        for tensor, is_wanted in zip(operands, self._differentiable, strict=True):
            tensor.requires_grad_(is_wanted and is_inexact(tensor))
        result = self._try(operands)
        roots = [tensor for tensor in tensors_among(result) if tensor.requires_grad]
        try:
            torch.autograd.backward(roots, [torch.randn_like(root) for root in roots])
        except Exception:
            return None
        pairs = zip(operands, self._differentiable, strict=True)
        return (
            result if roots and all(t.grad is not None for t, wanted in pairs if wanted) else None
        )

    def _find_differentiable(self) -> bool:
        """Finds the operands and results that autograd follows, and returns whether any exist."""
        # Later operands, such as a loss's weights, are the likeliest to lack a derivative.
        for index in reversed([i for i, each in enumerate(self._differentiable) if each]):
            if (result := self._backward_result(self._dtype)) is not None:
                described = filter(None, self._results["results"])
                for entry, tensor in zip(described, tensors_among(result), strict=True):
                    entry["is_differentiable"] = tensor.requires_grad
                return True
            self._differentiable[index] = False
        return False

    def _variants(self, info: Any, has_backward: bool) -> list[Any]:
        device = self._template.device
        dtypes = [self._dtype]
        varied = [
            within
            for tensor, within in zip(self._operands, self._ranges, strict=True)
            if tensor.dtype == self._dtype and self._is_data(tensor)
        ]
        # Such an op is told its operands' dtype in an argument, which would then be untrue.
        if info.name.endswith("softmax_backward_data"):
            varied = []
        if varied and self._dtype == torch.float32:
            dtypes += [torch.float64, torch.bfloat16, torch.float16]
        if varied and all(varied):
            dtypes += [torch.complex64, torch.int64, torch.int32, torch.uint8, torch.bool]
        variants = []
        for dtype in dict.fromkeys(dtypes):
            if dtype != self._dtype and not info.supports_dtype(dtype, device):
                continue
            operands = self._drawn(dtype)
            differentiates = has_backward and dtype in info.supported_backward_dtypes(device)
            if differentiates and dtype.is_complex:
                differentiates = self._backward_result(dtype) is not None
            for autocast in _autocasts_for(dtype):
                result = self._try(operands, autocast)
                if result is not None and not _divides_integers(self._try, operands):
                    variants.append(encoding.variant(dtype, autocast, result, differentiates))
        return variants

    def _takes_other_shapes(self) -> bool:
        try:
            for shape in ((3,), (2, 1, 3)):
                result = self._template.run([t.new_ones(shape) for t in self._operands])
                if any(tensor.shape != shape for tensor in tensors_among(result)):
                    return False
        except Exception:
            return False
        # PyTorch promotes the dtypes of scalars by other rules.
        return len(self._shapes[0]) > 0

    def _has_data_dependent_shape(self) -> bool:
        for fill in (torch.zeros_like, torch.ones_like):
            with contextlib.suppress(Exception):
                operands = [fill(t) if is_inexact(t) else t.clone() for t in self._operands]
                results = tensors_among(self._template.run(operands))
                if [tensor.shape for tensor in results] != self._shapes:
                    return True
        return False

    def _needs_contiguous(self) -> bool:
        operands = self._drawn(self._dtype)
        reordered = [_with_other_strides(tensor) for tensor in operands]
        results = []
        for each in (operands, reordered):
            torch.default_generator.manual_seed(0)
            results.append(tensors_among(self._try(each)))
        return len(results[0]) != len(results[1]) or not all(
            torch.allclose(a, b, 1e-2, 1e-2, equal_nan=True) for a, b in zip(*results, strict=True)
        )

    def _needs_generic_values(self) -> bool:
        def fails_on(value: float) -> bool:
            operands = self._drawn(self._dtype)
            for tensor, within in zip(operands, self._ranges, strict=True):
                if within and is_inexact(tensor):
                    tensor.fill_(value if within == "any" or math.isnan(value) else 1)
            return self._try(operands) is None

        return fails_on(0) or fails_on(math.nan)


def _autocasts_for(dtype: torch.dtype) -> list[torch.dtype | None]:
    if dtype in encoding.AUTOCASTS:
        return [None, dtype]
    return [None, *encoding.AUTOCASTS] if dtype == torch.float32 else [None]


def _divides_integers(
    run: Callable[[list[torch.Tensor]], Any], operands: list[torch.Tensor]
) -> bool:
    """Whether the operands are integers of one dtype, and the call fails if they are zeros."""
    if len(operands) < 2 or any(map(is_inexact, operands)) or len({t.dtype for t in operands}) > 1:
        return False
    return run([torch.zeros_like(tensor) for tensor in operands]) is None


def _with_other_strides(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() > 1:
        tensor = tensor.transpose(0, -1).contiguous().transpose(0, -1)
    spaced = torch.empty_strided(
        tensor.shape,
        [2 * step for step in tensor.stride()],
        dtype=tensor.dtype,
        device=tensor.device,
    )
    return spaced.copy_(tensor)


def _is_finite(result: Any) -> bool:
    return all(bool(tensor.isfinite().all()) for tensor in tensors_among(result))


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a != a)).all())
