"""Repeats one op in each float64 run, and adds simulated rounding error that suits the op."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gradiff_worker.float64 import call_amounts
from gradiff_worker.float64.copies import Float64Copies, copy_dtype, elements_of
from gradiff_worker.float64.noise import classes, gpu_amounts, non_unique, overflow
from gradiff_worker.float64.noise.amounts import Amounts
from gradiff_worker.float64.noise.sampler import (
    NoiseSampler,
    allow_chance_equality,
    is_rounded,
    rounded_number,
    with_chance_zeros,
)
from gradiff_worker.float64.op_call import OpCall
from gradiff_worker.observing.tensor_data import is_plain
from gradiff_worker.observing.torch_state import get_random_state, set_random_state

# The errors that an op may raise when it is repeated in a float64 run, because it does not support
# float64 or because simulated rounding error has made its operands invalid.
REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError, IndexError)


def _with_largest_number_of(dtype: torch.dtype, values: torch.Tensor) -> torch.Tensor:
    """Replaces float64's largest number, which `nan_to_num` puts for infinity, with `dtype`'s."""
    parts = torch.view_as_real(values) if values.is_complex() else values
    is_largest = parts.abs() == torch.finfo(torch.float64).max
    parts = torch.where(is_largest, parts.sign() * torch.finfo(dtype).max, parts)
    return torch.view_as_complex(parts) if values.is_complex() else parts


def _tests_for_zero(call: OpCall) -> bool:
    if call.traits.name in ("_to_copy", "copy"):
        return all(result.dtype == torch.bool for result in call.results)
    return call.traits.name in classes.ZERO_TESTING_OPS


class OpRepeater:
    """Computes an op's results in each float64 run from its operands' values in that run."""

    def __init__(self, runs: range, copies: Float64Copies, has_light_noise: bool) -> None:
        """`runs` numbers the float64 runs to compute, and `copies` stores their values."""
        self._runs = runs
        self._copies = copies
        self._noise = NoiseSampler(runs, has_light_noise)
        # Maps each float that `item()` has returned in eager to its value in each float64 run. When
        # a later op is given that float, each run uses its own value instead.
        self._numbers: dict[float, list[float]] = {}
        # The dtype that the previous op converted from, if that op was a cast.
        self._cast_from: torch.dtype | None = None

    def repeat(self, call: OpCall, random_state: list[torch.Tensor] | None) -> bool:
        """Repeats an eager op call in every float64 run, and stores the values of its results.

        Returns whether the call flips a branch: Python reads a bool from a tensor, as in
        `if x > 0`, and some float64 run would have read another value than eager did.

        Raises one of `REFUSALS` if the op fails in some run. `random_state` is the random
        generators' state from before the eager call, or None if that call drew no random numbers.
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
        amounts = Amounts()
        if dtype:
            amounts = call_amounts.for_call(call, noise_class, dtype, self._cast_from)
        if dtype and on_gpu:
            amounts = gpu_amounts.widen(amounts, call.traits.name, noise_class, dtype, call.named)
        self._cast_from = call.operands[0].dtype if call.traits.name == "_to_copy" else None
        self._perturb_operands(call, noise_class, amounts, dtype)
        kernel = call.float64_kernel(on_gpu) if random_state is None else None
        outputs = self._in_float64(call, kernel, dtype) if kernel else None
        ran_in_float64 = outputs is not None
        outputs = outputs or self._in_real_dtypes(call, random_state)
        if isinstance(call.real, float | bool):
            runs = [output[0] for output in outputs]
            if isinstance(call.real, float):
                self._numbers[call.real] = [float(number) for number in runs]
                return False
            return call.traits.name == "_local_scalar_dense" and any(r != call.real for r in runs)
        for run, output in zip(self._runs, outputs, strict=True):
            non_unique.choose_another(call.traits.name, output, run)
        first_operand = call.rows[id(call.operands[0])] if call.operands else None
        for index, tensor in enumerate(map(elements_of, call.results)):
            column = [output[index] if index < len(output) else None for output in outputs]
            values = self._stack(call, tensor, column)
            if values is None:
                continue
            if is_rounded(tensor):
                result_dtype = tensor.dtype.to_real()
                own = (
                    call_amounts.for_result(call, index, noise_class, amounts)
                    if ran_in_float64
                    else call_amounts.for_rounded_result(noise_class, result_dtype)
                )
                if not self._noise.only_rounds(values, result_dtype):
                    values = self._noise.perturb_result(values, own, first_operand)
                    values = non_unique.choose_sign_of_zero_sums(
                        noise_class, call.operands, values, self._runs
                    )
                # An op that only moves or selects values, without changing their dtype, is not
                # rounded. Its result must stay equal to its operand in every float64 run.
                if noise_class != "copy" or call.converts_to(result_dtype):
                    values = self._noise.round(values, result_dtype)
                name = call.traits.name
                if name == "nan_to_num":
                    values = _with_largest_number_of(result_dtype, values)
                values = non_unique.choose_either_zero(name, values, first_operand, self._runs)
                values = non_unique.choose_whether_padding_counts(
                    name, call.named, values, self._runs
                )
                if ran_in_float64 and overflow.may_depend_on_order(name, call.operands):
                    rerun = call.with_changed_operands
                    values = overflow.allow_any_order(name, rerun, values, self._runs, result_dtype)
            elif call.traits.name in ("eq", "ne") and dtype and not (call.written or is_complex):
                left, right = (call.rows_as_result(name) for name in ("self", "other"))
                allow_chance_equality(values, left, right, equal=call.traits.name == "eq")
            self._copies.write(tensor, values)
        if call.traits.name != "_amp_foreach_non_finite_check_and_unscale":
            return False
        # GradScaler skips the optimizer's step if this op finds a gradient that has overflowed.
        found_inf = call.named["found_inf"]
        return bool(((self._copies.read(found_inf) > 0.5) != (found_inf > 0.5)).any())

    def _perturb_operands(
        self, call: OpCall, noise_class: str, amounts: Amounts, dtype: torch.dtype | None
    ) -> None:
        factors = gpu_amounts.factors(noise_class, call.named) if amounts.truncates else []
        for tensor in filter(is_rounded, call.operands):
            is_factor = any(tensor is factor for factor in factors)
            rows = call.rows[id(tensor)]
            # A kernel may round a 0-dim operand of another dtype to the result's dtype before using
            # it, as it may a Python number. The float64 runs imitate that rounding.
            # An op such as `mean(x, dtype=torch.half)` may do the same with any operand.
            if (
                dtype
                and (not tensor.dim() or call.named.get("dtype") == dtype)
                and tensor.dtype.to_real() != dtype
                and tensor.dtype.to_real().itemsize >= dtype.itemsize
                and noise_class != "copy"
            ):
                rows = self._noise.round(rows, dtype)
            if not self._noise.only_rounds(rows, tensor.dtype):
                rows = self._noise.perturb_operand(rows, amounts, is_factor)
            if _tests_for_zero(call) and not tensor.is_complex():
                rows = with_chance_zeros(rows)
            call.rows[id(tensor)] = rows

    def _stack(self, call: OpCall, tensor: torch.Tensor, column: list[Any]) -> torch.Tensor | None:
        """Stacks `column`, which holds each float64 run's value of the eager result `tensor`.

        Returns None if some run's value is missing or differs in shape, or if `tensor` is not an
        ordinary strided tensor.
        """
        if is_plain(tensor) and all(
            copy is not None and copy.shape == tensor.shape for copy in column
        ):
            values = torch.stack(column) if len(column) > 1 else column[0][None]
            return values.to(copy_dtype(tensor.dtype))
        self._copies.forget(tensor)
        # In an op such as `nonzero`, simulated rounding error can change the result's shape, so the
        # result is marked as one that the float64 runs cannot judge. In other ops, a result whose
        # shape changes is only scratch space that is sized by the dtype, and needs no mark.
        if torch.Tag.dynamic_output_shape in call.op.tags or not is_plain(tensor):
            self._copies.mark_unfollowed(tensor, str(call.op))
        return None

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
                # Every repeat starts from the random state that the eager call had, so that it
                # draws the same numbers. It uses eager's dtypes and strides, which also affect the
                # numbers.
                set_random_state(random_state or after)
                outputs.append(call.in_real_dtypes(row))
        finally:
            set_random_state(after)
        return outputs

    def _bound_as_in_eager(self, call: OpCall) -> Callable[[float], float] | None:
        """For a comparison such as `x > 0.1`, returns a function that rounds 0.1 as eager did.

        Kernels differ in the dtype to which they round such a threshold, and that can change the
        answer. If `x` has no rounding error, nothing excuses an answer other than eager's, so every
        float64 run must round the threshold as eager did. Returns None for any other call.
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
