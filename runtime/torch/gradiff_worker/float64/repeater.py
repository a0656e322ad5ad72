"""Repeats one op in each float64 run, with the noise that the op's class allows."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gradiff_worker.float64.copies import Float64Copies, copy_dtype, elements_of
from gradiff_worker.float64.noise import classes, gpu_amounts
from gradiff_worker.float64.noise.amounts import Amounts, amounts_for, for_normalized
from gradiff_worker.float64.noise.sampler import (
    NoiseSampler,
    allow_chance_equality,
    is_rounded,
    rounded_number,
)
from gradiff_worker.float64.op_call import OpCall
from gradiff_worker.observing.tensor_data import is_plain
from gradiff_worker.observing.torch_state import get_random_state, set_random_state

# A kernel raises one of these errors when it refuses float64, or the noisy values of some run.
REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError, IndexError)


class OpRepeater:
    """Computes the float64 copies of an op's results from the copies of its operands."""

    def __init__(
        self, runs: range, copies: Float64Copies, on_flipped_branch: Callable[[], None]
    ) -> None:
        """`on_flipped_branch` is called when a bool that Python reads differs between the runs."""
        self._runs = runs
        self._copies = copies
        self._on_flipped_branch = on_flipped_branch
        self._noise = NoiseSampler(runs)
        # For each float that `item()` has returned, the float that each run would have returned.
        self._numbers: dict[float, list[float]] = {}

    def repeat(self, call: OpCall, random_state: list[torch.Tensor] | None) -> None:
        """Gives the call's results their copies, or raises one of `REFUSALS`.

        `random_state` is the state from before the real call, if that call drew random numbers.
        """
        tensors = call.results + call.operands
        dtype = next((t.dtype.to_real() for t in tensors if is_rounded(t)), None)
        on_gpu = any(gpu_amounts.is_gpu(tensor.device) for tensor in tensors)
        is_complex = any(tensor.is_complex() for tensor in tensors)
        noise_class = classes.class_of_call(
            call.traits.noise_class,
            call.traits.name,
            call.named,
            is_complex=is_complex,
            in_backward=is_in_backward(),
        )
        amounts = amounts_for(noise_class, dtype) if dtype else Amounts()
        if dtype and on_gpu:
            amounts = gpu_amounts.widen(amounts, call.traits.name, noise_class, dtype, call.named)
        self._perturb_operands(call, noise_class, amounts, dtype)
        kernel = call.float64_kernel(on_gpu) if random_state is None else None
        outputs = self._in_float64(call, kernel, dtype) if kernel else None
        ran_in_float64 = outputs is not None
        outputs = outputs or self._in_real_dtypes(call, random_state)
        if isinstance(call.real, float | bool):
            self._note_number(call, [output[0] for output in outputs])
            return
        first_operand = call.rows[id(call.operands[0])] if call.operands else None
        for index, tensor in enumerate(map(elements_of, call.results)):
            column = [output[index] if index < len(output) else None for output in outputs]
            values = self._stack(call, tensor, column)
            if values is None:
                continue
            if is_rounded(tensor):
                result_dtype = tensor.dtype.to_real()
                own = (
                    _amounts_for_result(call, index, noise_class, amounts)
                    if ran_in_float64
                    else _amounts_for_rounded_result(noise_class, result_dtype)
                )
                values = self._noise.perturb_result(values, own, first_operand)
                # A copy in the same dtype is not rounded again, so it stays equal to its original.
                if noise_class != "copy" or call.converts_to(result_dtype):
                    values = self._noise.round(values, result_dtype)
            elif call.traits.name in ("eq", "ne") and dtype and not (call.written or is_complex):
                left, right = (call.rows_as_result(name) for name in ("self", "other"))
                allow_chance_equality(values, left, right, equal=call.traits.name == "eq")
            self._copies.write(tensor, values)

    def _perturb_operands(
        self, call: OpCall, noise_class: str, amounts: Amounts, dtype: torch.dtype | None
    ) -> None:
        factors = gpu_amounts.factors(noise_class, call.named) if amounts.truncates else []
        for tensor in filter(is_rounded, call.operands):
            is_factor = any(tensor is factor for factor in factors)
            rows = call.rows[id(tensor)]
            # Like a Python number, a tensor without dims may be converted to the result's dtype.
            if (
                dtype
                and not tensor.dim()
                and tensor.dtype.to_real().itemsize > dtype.itemsize
                and noise_class != "copy"
            ):
                rows = self._noise.round(rows, dtype)
            call.rows[id(tensor)] = self._noise.perturb_operand(rows, amounts, is_factor)

    def _stack(self, call: OpCall, tensor: torch.Tensor, column: list[Any]) -> torch.Tensor | None:
        """Stacks one result from all the runs, or returns None if some run's has another shape."""
        if is_plain(tensor) and all(
            copy is not None and copy.shape == tensor.shape for copy in column
        ):
            values = torch.stack(column) if len(column) > 1 else column[0][None]
            return values.to(copy_dtype(tensor.dtype))
        self._copies.forget(tensor)
        # Noise can change a shape that depends on values. A result of any other op whose shape
        # differs is a workspace sized by the dtype, and needs no mark.
        if torch.Tag.dynamic_output_shape in call.op.tags or not is_plain(tensor):
            self._copies.mark_unfollowed(tensor, str(call.op))
        return None

    def _note_number(self, call: OpCall, runs: list[Any]) -> None:
        if isinstance(call.real, float):
            self._numbers[call.real] = [float(number) for number in runs]
        elif call.traits.name == "_local_scalar_dense" and any(run != call.real for run in runs):
            self._on_flipped_branch()

    def _in_float64(
        self, call: OpCall, kernel: Callable[..., Any], dtype: torch.dtype | None
    ) -> list[list[Any]] | None:
        with contextlib.suppress(*REFUSALS), _default_dtype(torch.float64):
            bound = self._bound_as_in_eager(call)
            return [
                call.in_float64(kernel, row, self._number_in(row, call, dtype, bound))
                for row in range(len(self._runs))
            ]
        return None

    def _in_real_dtypes(
        self, call: OpCall, random_state: list[torch.Tensor] | None
    ) -> list[list[Any]]:
        after = get_random_state()
        outputs = []
        try:
            for row in range(len(self._runs)):
                # Random ops run in eager's dtypes and strides, because those decide the numbers
                # drawn.
                set_random_state(random_state or after)
                outputs.append(call.in_real_dtypes(row))
        finally:
            set_random_state(after)
        return outputs

    def _bound_as_in_eager(self, call: OpCall) -> Callable[[float], float] | None:
        """If the op compares an exact tensor with Python numbers, returns how eager rounded them.

        Whether a kernel rounds a bound to the tensor's dtype decides on which side of the bound an
        element falls. An exact element has no error that could excuse the other side, so every run
        must round the bound as eager did.
        """
        tensor: Any = call.named.get("self")
        if (
            call.traits.name not in classes.COMPARING_OPS
            or call.written
            or not any(isinstance(value, float) for value in call.named.values())
            or not (tensor.is_floating_point() and self._copies.is_exact(tensor))
        ):
            return None
        roundings = [
            functools.partial(rounded_number, dtype=dtype)
            for dtype in (torch.float64, torch.float32, tensor.dtype)
        ]
        return next(filter(call.matches_real_in_float64, roundings), None)

    def _number_in(
        self,
        row: int,
        call: OpCall,
        dtype: torch.dtype | None,
        bound: Callable[[float], float] | None,
    ) -> Callable[[float], float]:
        rounds = dtype is not None and call.traits.noise_class in ("copy", "rounded", "function")

        def number(real: float) -> float:
            copy = self._numbers[real][row] if real in self._numbers else real
            if bound and copy == real:
                return bound(real)
            return self._noise.round_number(copy, dtype, self._runs[row]) if rounds else copy

        return number


def _amounts_for_result(call: OpCall, index: int, noise_class: str, amounts: Amounts) -> Amounts:
    if noise_class != "norm":
        return amounts
    if index == 0:
        return for_normalized(amounts, call.named.get("weight"), *call.results[1:3])
    # A norm's other results hold one statistic for each row, and one row's size must not add noise
    # to another row's statistic.
    return dataclasses.replace(amounts, of_row=0)


def _amounts_for_rounded_result(noise_class: str, dtype: torch.dtype) -> Amounts:
    """A result computed in eager's dtypes is already rounded, so noise stands in for rounding."""
    return Amounts(results=0 if noise_class == "copy" else torch.finfo(dtype).eps)


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
