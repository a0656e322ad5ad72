"""Repeats each op of an eager run in float64: exactly in run 0, and with noise in other runs.

This is done in a dispatch mode, which sits below autocast and autograd. It therefore sees the ops
of hooks and backward passes too, in the dtypes that eager really used.

Some ops cannot be repeated faithfully. The results of such an op, and everything computed from
them, are marked "unfollowed" with the op's name, and the oracle claims no divergence in them.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass

from gradiff_worker.float64 import composites, higher_order
from gradiff_worker.float64.copies import Float64Copies, elements_of
from gradiff_worker.float64.noise import non_unique
from gradiff_worker.float64.op_call import Arguments, OpCall, tensors_in, traits_of
from gradiff_worker.float64.repeater import REFUSALS, OpRepeater, is_in_backward
from gradiff_worker.observing.tensor_data import digest, is_plain, strided
from gradiff_worker.observing.torch_state import get_random_state

NUMPY = "NumPy"
_DIRECT_WRITE = "code that writes to a tensor's memory directly, as a Triton kernel does"
_UNDEFINED_CAST = "a cast of a float to an integer dtype that cannot hold it"
_FLIPPED_BRANCH = "a branch whose condition rounding can flip"


class Float64Runs(TorchDispatchMode):
    """A dispatch mode that runs each op eagerly and repeats it in float64 where that is needed."""

    supports_higher_order_operators = True

    def __init__(
        self,
        runs: range,
        in_compiled_call: Callable[[], bool],
        has_light_noise: bool = False,
        varies_undefined_casts: bool = False,
    ) -> None:
        """`NoiseSampler` explains `has_light_noise`.

        A cast of infinity to an integer is undefined, and marks all that follows as unfollowed. A
        model such as T5 makes one and discards those elements. With `varies_undefined_casts`, each
        run gives them another value instead, which widens an envelope only if they are used.
        """
        super().__init__()
        self._in_compiled_call = in_compiled_call
        self._copies = Float64Copies(len(runs))
        self._repeater = OpRepeater(runs, self._copies, has_light_noise)
        self._runs = runs
        self._varies_undefined_casts = varies_undefined_casts
        self._paused = False
        # While `is_skipping` is set, ops run only eagerly and are not repeated in float64.
        self.is_skipping = False
        # Describes an event that the float64 runs could not simulate and that belongs to no one
        # tensor, such as an `if` whose condition rounding can flip. While it is set, the oracle
        # claims no divergence in new results. It is cleared after a script's compiled call or
        # backward pass.
        self.unfollowed = ""
        self._has_passed_copies_to_numpy = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Returns True, which lets Dynamo compile while this dispatch mode is active.

        This is needed because `torch.cond` calls Dynamo even in an eager run.
        """
        return True

    def copies_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the tensor's values in every float64 run, stacked along a new first dim."""
        if not tensor.is_sparse:
            return self._copies.read(strided(tensor))
        indices, rows = tensor._indices(), self._copies.read(tensor._values())
        return torch.stack(
            [torch.sparse_coo_tensor(indices, row, tensor.shape).to_dense() for row in rows]
        )

    def bytes_per_run(self) -> int:
        """Returns the memory that each run's copies would take if none had been freed."""
        return self._copies.bytes_per_run

    def has_copies(self, tensor: torch.Tensor) -> bool:
        return self._copies.has(tensor)

    def unfollowed_in(self, tensor: torch.Tensor) -> str:
        """Names an op that `tensor` depends on and the float64 runs could not simulate, or ""."""
        return self._copies.unfollowed_in(elements_of(tensor))

    def note_read_by_numpy(self, tensor: torch.Tensor) -> None:
        if self._in_compiled_call():
            self.unfollowed = NUMPY
        self._has_passed_copies_to_numpy |= self._copies.may_differ(tensor)

    def forget(self, tensor: torch.Tensor) -> None:
        """Makes the tensor's eager values count as exact, by dropping its float64 runs' values."""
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
        # PyTorch marks a tensor as conjugated or negated without changing its memory, and ignores
        # those marks inside a dispatch mode. A kernel that calls `mH` would then be wrong here.
        with (
            torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Conjugate, False),
            torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Negative, False),
        ):
            return self._dispatch(op, args, kwargs or {})

    def _dispatch(self, op: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        if self._paused or higher_order.is_tracing():
            return op(*args, **kwargs)
        operands = tensors_in([args, list(kwargs.values())])
        if higher_order.is_higher_order(op):
            if higher_order.has_parts(op):
                with self:
                    return higher_order.run_parts(op, args, kwargs)
            return self._run_unfollowed(op, args, kwargs, operands)
        if any(map(is_traceable_wrapper_subclass, operands)):
            # Returning NotImplemented hands the op to the tensor subclass. The subclass calls ops
            # on the tensors that it wraps, and this dispatch mode then receives those calls.
            return NotImplemented
        traits = traits_of(op)
        # A composite op such as `linear` is run as the simpler ops that it is made of. This is done
        # only for ordinary tensors, because nested tensors have their own kernels for such ops.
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
        # Outside compiled functions and backward passes, the eager and the compiled run use the
        # same kernels. An op there is repeated in float64 only if rounding may already have made
        # its operands differ between the two.
        may_differ = self._in_compiled_call() or is_in_backward()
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
        """Runs an op that computes no values, such as a view or `empty`, without repeating it.

        If the result may hold values that the float64 runs did not compute, such as NumPy's, it is
        marked so that the oracle claims no divergence in it.
        """
        real = op(*args, **kwargs)
        if op is torch.ops.aten.view.dtype:
            is_same = real.dtype.to_real() == args[0].dtype.to_real()
            if not is_same and not self._copies.is_exact(args[0]):
                self._copies.mark_unfollowed(real, str(op))
        elif op is torch.ops.aten.lift_fresh.default:
            # A storage that cannot be resized is memory that PyTorch borrowed, for instance from
            # NumPy.
            is_borrowed = not real.untyped_storage().resizable()
            if (is_borrowed and self._in_compiled_call()) or (
                self._has_passed_copies_to_numpy and (is_borrowed or real.numel() > 1)
            ):
                self._copies.mark_unfollowed(real, NUMPY)
        elif (
            traits_of(op).noise_class == "uninitialized"
            and self._in_compiled_call()
            and real.numel()
        ):
            # Memory from `empty` may be filled by a kernel that no dispatch mode sees, such as a
            # Triton kernel. So the tensor is marked as one that the float64 runs cannot judge,
            # until an ordinary op writes to it.
            self._copies.mark_unfollowed(real, _DIRECT_WRITE)
        return real

    def _unfollowed_among(self, operands: list[torch.Tensor]) -> str:
        return next(filter(None, map(self.unfollowed_in, operands)), self.unfollowed)

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        random_state = get_random_state() if traits_of(op).may_draw else None
        call = OpCall(op, args, kwargs, self._copies.read)
        if random_state and digest(random_state) == digest(get_random_state()):
            random_state = None
        for tensor in call.written:
            if self.unfollowed_in(tensor) == _DIRECT_WRITE:
                self._copies.forget(elements_of(tensor))
        name = call.traits.name
        reads_values = not (name.startswith("new_") or name.endswith("_like"))
        unfollowed = self._unfollowed_among(call.operands if reads_values else [])
        if call.is_norm_out_of_range():
            unfollowed = unfollowed or f"{op} on values this far from zero"
        try:
            if self._repeater.repeat(call, random_state):
                self.unfollowed = _FLIPPED_BRANCH
        except REFUSALS:
            unfollowed = unfollowed or f"{op}, which fails in some of them"
            if not call.results:
                self.unfollowed = unfollowed
        for tensor in call.results if unfollowed else []:
            self._copies.mark_unfollowed(elements_of(tensor), unfollowed)
        unspecified, reason = non_unique.unspecified_results(name, call.named, call.results)
        for tensor in unspecified:
            self._copies.mark_unfollowed(tensor, reason)
        if (undefined := non_unique.undefined_in_cast(name, call.named, call.results)) is not None:
            self._note_undefined_cast(call.results[0], undefined)
        return call.real

    def _note_undefined_cast(self, result: torch.Tensor, undefined: torch.Tensor) -> None:
        if not self._varies_undefined_casts or undefined.shape != result.shape:
            self._copies.mark_unfollowed(result, _UNDEFINED_CAST)
            return
        rows = zip(self._runs, self._copies.read(result), strict=True)
        varied = [row.masked_fill(undefined, run % 128) for run, row in rows]
        self._copies.write(result, torch.stack(varied))
