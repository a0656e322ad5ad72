"""Holds one call of an ATen op, and repeats the call on the float64 copies of its operands."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.float64 import composites, kernels
from gradiff_worker.float64.copies import copy_dtype, elements_of, laid_out_like
from gradiff_worker.float64.noise import classes

Arguments = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class OpTraits:
    """The facts about an op that are the same for every call, and so are worked out once."""

    name: str
    noise_class: str
    names: tuple[str, ...]
    written: tuple[str, ...]
    moves_no_data: bool
    may_draw: bool
    is_composite: bool


@functools.cache
def traits_of(op: Any) -> OpTraits:
    arguments = op._schema.arguments
    written = [a.name for a in arguments if a.alias_info and a.alias_info.is_write]
    # The batch norm ops update their running statistics, although their schemas do not say so.
    if op.overloadpacket.__name__.endswith("batch_norm"):
        written += ["running_mean", "running_var"]
    noise_class = classes.class_of(op)
    return OpTraits(
        classes.name_of(op),
        noise_class,
        tuple(argument.name for argument in arguments),
        tuple(written),
        op.is_view
        or torch.Tag.inplace_view in op.tags
        or op is torch.ops.aten._unsafe_view.default
        # The result of this op stands for zeros but has no memory, so reading it would crash.
        or op is torch.ops.aten._efficientzerotensor.default
        or op.namespace in ("profiler", "prim")
        or noise_class == "uninitialized",
        torch.Tag.nondeterministic_seeded in op.tags,
        composites.is_composite(op),
    )


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def _matching(copy: Any, real: Any) -> list[Any]:
    """Returns a flat list of the entries of `copy` at the positions where `real` has a tensor.

    `real` is what an op returned in eager, and `copy` is what it returned in a float64 run. One of
    them may have None for a result that nobody asked for, where the other has a tensor.
    """
    if isinstance(real, list | tuple):
        return [tensor for pair in zip(copy, real, strict=False) for tensor in _matching(*pair)]
    return [copy] if isinstance(real, torch.Tensor) else []


class OpCall:
    """One call of an ATen op, which can be repeated with each float64 run's operand values.

    Creating an `OpCall` makes the eager call itself, and keeps its result in `real`.
    """

    def __init__(
        self,
        op: Any,
        args: tuple[Any, ...],
        kwargs: Arguments,
        read_copies: Callable[[torch.Tensor], torch.Tensor],
    ) -> None:
        self.op, self.traits, self._args, self._kwargs = op, traits_of(op), args, kwargs
        self.named = self._by_name(args, kwargs)
        self.operands = tensors_in([args, list(kwargs.values())])
        self.written = tensors_in([self.named.get(name) for name in self.traits.written])
        if self.named.get("training") is False:
            self.written = []
        # Maps each operand's `id()` to its values in all the float64 runs, stacked along dim 0.
        self.rows = {id(tensor): read_copies(elements_of(tensor)) for tensor in self.operands}
        for tensor in self.written:
            self.rows[id(tensor)] = self.rows[id(tensor)].clone()
        # The indices of sparse operands are saved before the call, which may overwrite them.
        self._indices = {
            id(tensor): (tensor._indices().clone(), tensor.is_coalesced())
            for tensor in self.operands
            if tensor.is_sparse
        }

        self.real = op(*args, **kwargs)

        returned = tensors_in(self.real)
        self._changed = [t for t in self.written if not any(t is other for other in returned)]
        # The results are the tensors that the op returns, and then any other operands that it
        # wrote.
        self.results = returned + self._changed

    def float64_kernel(self, on_gpu: bool) -> Callable[..., Any] | None:
        """Returns the op if it is safe to call on float64 tensors, or else a stand-in or None."""
        if kernels.accepts_float64(self.op, on_gpu):
            return self.op
        substitute = kernels.substitute_for(self.op, self.named)
        if substitute is None:
            return None

        def kernel(*args: Any, **kwargs: Any) -> list[Any]:
            results = substitute(self._by_name(args, kwargs))
            return [*results, *[None] * (len(self.real) - len(results))]

        return kernel

    def rows_as_result(self, name: str) -> Any:
        """Returns the named argument's values in all the float64 runs, stacked along dim 0.

        Dims of size 1 are inserted so that each run's values broadcast against the op's result. An
        argument that is a Python number is returned unchanged.
        """
        value = self.named[name]
        if not isinstance(value, torch.Tensor):
            return value
        rows = self.rows[id(value)].to(self.real.device, torch.float64)
        return rows[(slice(None), *[None] * (self.real.dim() - value.dim()))]

    def converts_to(self, dtype: torch.dtype) -> bool:
        """Whether the op must convert some operand's values to produce a result of `dtype`."""
        sources = {tensor.dtype.to_real() for tensor in tensors_in(self._args)} - {torch.bool}
        floating = {source for source in sources if source.is_floating_point}
        is_cast = self.op.__name__.startswith(("_to_copy", "copy"))
        return not (sources if is_cast else floating) <= {dtype}

    def is_norm_out_of_range(self) -> bool:
        """Whether this is a normalization, such as batch norm, that cannot compute some variance.

        The variance may overflow, or the inputs' standard deviation may be smaller than the
        rounding error of their mean. Eager's result then has no correct digit, and different
        kernels give different wrong answers, even in float64.
        """
        if self.traits.name == "native_layer_norm_backward":
            mean, inverse_std = self.named["mean"], self.named["rstd"]
        elif self.traits.noise_class == "norm":
            mean, inverse_std = self.results[1:3]
        else:
            return False
        is_lost = inverse_std == 0
        # A mean that dwarfs the standard deviation is not counted against `native_layer_norm`. That
        # kernel subtracts the mean before it scales, so it is right even when all inputs are equal.
        if self.traits.name != "native_layer_norm":
            epsilon = min(torch.finfo(mean.dtype).eps, torch.finfo(torch.float32).eps)
            is_lost |= (mean.double() * inverse_std).abs().nan_to_num(0, 0) * epsilon > 1
        return bool(is_lost.any())

    def matches_real_in_float64(self, number: Callable[[float], float]) -> bool:
        """Whether running the op in float64 reproduces eager's result, after a cast to its dtype.

        Each argument that is a Python float is first passed through `number`, which may round it.
        """
        (result,) = self._apply(self.op, lambda t: t.to(copy_dtype(t.dtype)), _widening(number))
        return torch.equal(result.to(self.real.dtype).nan_to_num(), self.real.nan_to_num())

    def in_float64(
        self, kernel: Callable[..., Any], row: int, number: Callable[[float], float]
    ) -> list[Any]:
        return self._apply(kernel, lambda tensor: self.rows[id(tensor)][row], _widening(number))

    def with_changed_operands(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        """Returns the op's one result in float64, with `change` applied to its float operands."""

        def changed(tensor: torch.Tensor) -> torch.Tensor:
            values = self.rows[id(tensor)][0]
            return change(values) if values.is_floating_point() else values

        return self._apply(self.op, changed, _widening(lambda number: number))[0]

    def in_real_dtypes(self, row: int) -> list[Any]:
        def in_real_dtype(tensor: torch.Tensor) -> torch.Tensor:
            return laid_out_like(elements_of(tensor), self.rows[id(tensor)][row])

        return self._apply(self.op, in_real_dtype, lambda _name, value: value)

    def _by_name(self, args: Any, kwargs: Arguments) -> Arguments:
        return dict(zip(self.traits.names, args, strict=False)) | kwargs

    def _apply(
        self,
        kernel: Callable[..., Any],
        copy_of: Callable[[torch.Tensor], torch.Tensor],
        convert: Callable[[str, Any], Any],
    ) -> list[Any]:
        copies: dict[int, torch.Tensor] = {}

        def substitute(name: str, value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return convert(name, value)
            # `is_target` is a mask of zeros and ones that `multilabel_margin_loss` stores as
            # floats. Its backward rejects any other value, so simulated rounding error is rounded
            # away.
            copy = copy_of(value).round() if name == "is_target" else copy_of(value)
            if value.is_sparse:
                indices, is_coalesced = self._indices[id(value)]
                copy = torch.sparse_coo_tensor(
                    indices.clone(),
                    copy.contiguous(),
                    value.shape,
                    is_coalesced=is_coalesced,
                    check_invariants=False,
                )
            copies[id(value)] = copy
            return copy

        positional = zip(self.traits.names, self._args, strict=False)
        result = kernel(
            *(_map_items(substitute, name, value) for name, value in positional),
            **{name: _map_items(substitute, name, value) for name, value in self._kwargs.items()},
        )
        if isinstance(result, float | bool):
            return [result]
        results = _matching(result, self.real) + [copies[id(tensor)] for tensor in self._changed]
        return [None if copy is None else elements_of(copy) for copy in results]


def _map_items(change: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    # The recursion is not left to `change`, because a closure that calls itself is a reference
    # cycle. It would keep every operand's float64 copies until the next garbage collection.
    if isinstance(value, list | tuple):
        return [_map_items(change, name, item) for item in value]
    return change(name, value)


def _widening(number: Callable[[float], float]) -> Callable[[str, Any], Any]:
    def convert(name: str, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return copy_dtype(value)
        if isinstance(value, float):
            return number(value)
        return False if name == "half_to_float" else value

    return convert
