"""Repeats each op of an eager run on float64 twins: once exactly, and with rounding noise.

A dispatch mode sits below autocast and autograd, so it sees every op of hooks and backward too,
in the dtype that eager really used. Where the twins cannot follow an op, its results and all that
is computed from them carry its name, and the oracle then claims no divergence in them.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass

from gradiff_worker.float64 import composites, higher_order
from gradiff_worker.float64.copies import Float64Copies, elements_of
from gradiff_worker.float64.op_call import Arguments, OpCall, tensors_in, traits_of
from gradiff_worker.float64.repeater import REFUSALS, OpRepeater, is_in_backward
from gradiff_worker.observing.tensor_data import digest, is_plain, strided
from gradiff_worker.observing.torch_state import get_random_state

NUMPY = "NumPy"
_UNSEEN_WRITE = "code that writes to a tensor's memory directly, as a Triton kernel does"
_FLIPPED_BRANCH = "a branch whose condition rounding can flip"


class Float64Runs(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, runs: range, in_compiled_call: Callable[[], bool]) -> None:
        super().__init__()
        self._in_compiled_call = in_compiled_call
        self._copies = Float64Copies(len(runs))
        self._repeater = OpRepeater(runs, self._copies, self._note_flipped_branch)
        self._paused = False
        # While set, nothing gets twins.
        self.is_skipping = False
        # What the twins lost track of in the current step, with no tensor to put its name on.
        self.unfollowed = ""
        self._has_passed_copies_to_numpy = False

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
        self._has_passed_copies_to_numpy |= self._copies.may_differ(tensor)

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
                self._has_passed_copies_to_numpy and (is_borrowed or real.numel() > 1)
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

    def _note_flipped_branch(self) -> None:
        self.unfollowed = _FLIPPED_BRANCH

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
        name = call.traits.name
        reads_values = not (name.startswith("new_") or name.endswith("_like"))
        unfollowed = self._unfollowed_among(call.operands if reads_values else [])
        if call.is_norm_out_of_range():
            unfollowed = unfollowed or f"{op} on values this far from zero"
        try:
            self._repeater.repeat(call, random_state)
        except REFUSALS:
            unfollowed = unfollowed or f"{op}, which fails in some of them"
            if not call.results:
                self.unfollowed = unfollowed
        for tensor in call.results if unfollowed else []:
            self._copies.mark_unfollowed(elements_of(tensor), unfollowed)
        return call.real
