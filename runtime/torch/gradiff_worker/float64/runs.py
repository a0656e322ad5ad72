"""Repeats each op of an eager run on float64 twins: once exactly, and with rounding noise.

A dispatch mode sits below autocast and autograd, so it sees every op of hooks and backward too,
in the dtype that eager really used. Where the twins cannot follow an op, its results and all that
is computed from them carry its name, and the oracle then claims no divergence in them.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass

from gradiff_worker.float64 import composites, higher_order
from gradiff_worker.float64.copies import Float64Copies, copy_dtype, elements_of
from gradiff_worker.float64.noise import classes, gpu_amounts
from gradiff_worker.float64.noise.amounts import Amounts, amounts_for, for_normalized
from gradiff_worker.float64.noise.sampler import (
    NoiseSampler,
    allow_chance_equality,
    is_rounded,
    rounded_number,
)
from gradiff_worker.float64.op_call import Arguments, OpCall, tensors_in, traits_of
from gradiff_worker.observing.tensor_data import digest, is_plain, strided
from gradiff_worker.observing.torch_state import get_random_state, set_random_state

# The errors with which a kernel may refuse float64, or the values of some run.
_REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError, IndexError)
NUMPY = "NumPy"
_UNSEEN_WRITE = "code that writes to a tensor's memory directly, as a Triton kernel does"
_CLOSE_BRANCH = "a branch whose condition rounding can flip"


def _is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


class Float64Runs(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, runs: range, in_compiled_call: Callable[[], bool]) -> None:
        super().__init__()
        self.runs = runs
        self._in_compiled_call = in_compiled_call
        self._copies = Float64Copies(len(runs))
        self._noise = NoiseSampler(runs)
        self._paused = False
        # While set, nothing gets twins.
        self.is_skipping = False
        # What `item()` would have given in each run, by what it gave.
        self._numbers: dict[float, list[float]] = {}
        # What the twins lost track of in the current step, with no tensor to put its name on.
        self.unfollowed = ""
        self._has_left_for_numpy = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """`torch.cond` and its like run Dynamo even in eager, which refuses other modes."""
        return True

    def copies_of(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_sparse:
            return self._copies.read(strided(tensor))
        indices, rows = tensor._indices(), self._copies.read(tensor._values())
        return torch.stack(
            [torch.sparse_coo_tensor(indices, row, tensor.shape).to_dense() for row in rows]
        )

    def has_copies(self, tensor: torch.Tensor) -> bool:
        return self._copies.has(tensor)

    def unfollowed_in(self, tensor: torch.Tensor) -> str:
        """The op on the way to `tensor` that the twins could not follow, if there is one."""
        return self._copies.unfollowed_in(elements_of(tensor))

    def note_read_by_numpy(self, tensor: torch.Tensor) -> None:
        if self._in_compiled_call():
            self.unfollowed = NUMPY
        self._has_left_for_numpy |= self._copies.may_differ(tensor)

    def forget(self, tensor: torch.Tensor) -> None:
        """From now on its real values count as exact."""
        self._copies.forget(tensor)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = was_paused

    def __torch_dispatch__(
        self, op: Any, _types: Any, args: tuple[Any, ...] = (), kwargs: Arguments | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._paused or higher_order.is_tracing():
            return op(*args, **kwargs)
        operands = tensors_in([args, list(kwargs.values())])
        if higher_order.is_higher_order(op):
            if higher_order.has_parts(op):
                with self:
                    return higher_order.run_parts(op, args, kwargs)
            return self._run_unfollowed(op, args, kwargs, operands)
        if any(map(is_traceable_wrapper_subclass, operands)):
            # The subclass runs the op on its inner tensors, and those calls come back here.
            return NotImplemented
        traits = traits_of(op)
        # Nested tensors and subclasses have kernels of their own for whole ops.
        if (
            traits.is_composite
            and all(map(is_plain, operands))
            and composites.is_split_on(op, operands)
        ):
            with self:
                return composites.run_parts(op, args, kwargs)
        if self.is_skipping:
            return op(*args, **kwargs)
        if traits.moves_no_data:
            return self._run_without_data(op, args, kwargs)
        # Elsewhere both sides run the same kernels, which on the same values give the same bits.
        may_differ = self._in_compiled_call() or _is_in_backward()
        stored = [elements_of(tensor) for tensor in operands]
        if not (may_differ or any(map(self._copies.may_differ, stored))):
            return op(*args, **kwargs)
        if not all(map(is_plain, stored)):
            return self._run_unfollowed(op, args, kwargs, operands)
        return self._run(op, args, kwargs)

    def _run_unfollowed(
        self, op: Any, args: tuple[Any, ...], kwargs: Arguments, operands: list[torch.Tensor]
    ) -> Any:
        real = op(*args, **kwargs)
        for tensor in tensors_in(real):
            self._copies.mark_unfollowed(
                elements_of(tensor), self._unfollowed_among(operands) or str(op)
            )
        return real

    def _run_without_data(self, op: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        """A view needs no twins of its own, but these ops can bring in values that have none."""
        real = op(*args, **kwargs)
        if op is torch.ops.aten.view.dtype:
            is_same = real.dtype.to_real() == args[0].dtype.to_real()
            if not is_same and not self._copies.is_exact(args[0]):
                self._copies.mark_unfollowed(real, str(op))
        elif op is torch.ops.aten.lift_fresh.default:
            # Only memory that PyTorch did not allocate cannot be resized.
            is_borrowed = not real.untyped_storage().resizable()
            if (is_borrowed and self._in_compiled_call()) or (
                self._has_left_for_numpy and (is_borrowed or real.numel() > 1)
            ):
                self._copies.mark_unfollowed(real, NUMPY)
        elif (
            traits_of(op).noise_class == "uninitialized"
            and self._in_compiled_call()
            and real.numel()
        ):
            # The first op that is seen to write to it takes this back.
            self._copies.mark_unfollowed(real, _UNSEEN_WRITE)
        return real

    def _unfollowed_among(self, operands: list[torch.Tensor]) -> str:
        return next(filter(None, map(self.unfollowed_in, operands)), self.unfollowed)

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        random_state = get_random_state() if traits_of(op).may_draw else None
        call = OpCall(op, args, kwargs, self._copies.read)
        if random_state and digest(random_state) == digest(get_random_state()):
            random_state = None
        for tensor in call.written:
            if self.unfollowed_in(tensor) == _UNSEEN_WRITE:
                self._copies.forget(elements_of(tensor))
        reads_values = not call.traits.name.startswith("new_") and not call.traits.name.endswith(
            "_like"
        )
        unfollowed = self._unfollowed_among(call.operands if reads_values else [])
        if call.is_norm_out_of_range():
            unfollowed = unfollowed or f"{op} on values this far from zero"
        try:
            self._follow(call, random_state)
        except _REFUSALS:
            unfollowed = unfollowed or f"{op}, which fails in some of them"
            if not call.results:
                self.unfollowed = unfollowed
        for tensor in call.results if unfollowed else []:
            self._copies.mark_unfollowed(elements_of(tensor), unfollowed)
        return call.real

    def _follow(self, call: OpCall, random_state: list[torch.Tensor] | None) -> None:
        tensors = call.results + call.operands
        dtype = next((t.dtype.to_real() for t in tensors if is_rounded(t)), None)
        on_gpu = any(gpu_amounts.is_gpu(tensor.device) for tensor in tensors)
        is_complex = any(tensor.is_complex() for tensor in tensors)
        noise_class = classes.class_of_call(
            call.traits.noise_class,
            call.traits.name,
            call.named,
            is_complex=is_complex,
            in_backward=_is_in_backward(),
        )
        amounts = amounts_for(noise_class, dtype) if dtype else Amounts()
        if dtype and on_gpu:
            amounts = gpu_amounts.widen(amounts, call.traits.name, noise_class, dtype, call.named)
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
        kernel = call.float64_kernel(on_gpu) if random_state is None else None
        outputs = self._in_float64(call, kernel, dtype) if kernel else None
        is_narrow = outputs is None
        outputs = outputs or self._in_real_dtypes(call, random_state)
        if isinstance(call.real, float | bool):
            return self._note_number(call, [output[0] for output in outputs])
        first = call.rows[id(call.operands[0])] if call.operands else None
        for index, tensor in enumerate(map(elements_of, call.results)):
            column = [output[index] if index < len(output) else None for output in outputs]
            values = self._stack(call, tensor, column)
            if values is None:
                continue
            if is_rounded(tensor):
                own, grid = amounts, tensor.dtype.to_real()
                if is_narrow:
                    # Already on the grid, where rounding would add nothing.
                    own = Amounts(results=0 if noise_class == "copy" else torch.finfo(grid).eps)
                elif noise_class == "norm" and index == 0:
                    own = for_normalized(own, call.named.get("weight"), *call.results[1:3])
                elif noise_class == "norm":
                    # Each statistic belongs to another row, so the others' size says nothing of it.
                    own = dataclasses.replace(own, of_row=0)
                values = self._noise.perturb_result(values, own, first)
                # Rounding a mere copy would break its tie with the original.
                if noise_class != "copy" or call.converts_to(grid):
                    values = self._noise.round(values, grid)
            elif call.traits.name in ("eq", "ne") and dtype and not (call.written or is_complex):
                left, right = (call.rows_as_result(name) for name in ("self", "other"))
                allow_chance_equality(values, left, right, equal=call.traits.name == "eq")
            self._copies.write(tensor, values)
        return None

    def _stack(self, call: OpCall, tensor: torch.Tensor, column: list[Any]) -> torch.Tensor | None:
        """One result in all the runs, or None if some run has none of that shape."""
        if is_plain(tensor) and all(
            copy is not None and copy.shape == tensor.shape for copy in column
        ):
            values = torch.stack(column) if len(column) > 1 else column[0][None]
            return values.to(copy_dtype(tensor.dtype))
        self._copies.forget(tensor)
        # Otherwise it is a workspace, whose size depends on the dtype.
        if torch.Tag.dynamic_output_shape in call.op.tags or not is_plain(tensor):
            self._copies.mark_unfollowed(tensor, str(call.op))
        return None

    def _note_number(self, call: OpCall, runs: list[Any]) -> None:
        if isinstance(call.real, float):
            self._numbers[call.real] = [float(number) for number in runs]
        elif call.traits.name == "_local_scalar_dense" and any(run != call.real for run in runs):
            self.unfollowed = _CLOSE_BRANCH

    def _in_float64(
        self, call: OpCall, kernel: Callable[..., Any], dtype: torch.dtype | None
    ) -> list[list[Any]] | None:
        with contextlib.suppress(*_REFUSALS), _default_dtype(torch.float64):
            bound = self._bound_as_in_eager(call)
            return [
                call.in_float64(kernel, row, self._number_in(row, call, dtype, bound))
                for row in range(len(self.runs))
            ]
        return None

    def _in_real_dtypes(
        self, call: OpCall, random_state: list[torch.Tensor] | None
    ) -> list[list[Any]]:
        after = get_random_state()
        outputs = []
        try:
            for row in range(len(self.runs)):
                # The numbers drawn depend on the dtype and the strides.
                set_random_state(random_state or after)
                outputs.append(call.in_real_dtypes(row))
        finally:
            set_random_state(after)
        return outputs

    def _bound_as_in_eager(self, call: OpCall) -> Callable[[float], float] | None:
        """How eager read the bounds that it compared an exact tensor with, if it did so.

        Whether a kernel rounds a bound to the tensor's dtype decides on which side an element
        falls. No rounding has touched that element, so only eager's choice is right.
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
            return self._noise.round_number(copy, dtype, self.runs[row]) if rounds else copy

        return number


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
