"""Repeats each op of an eager run on float64 twins: once exactly, and with rounding noise.

A dispatch mode sits below autocast and autograd, so it sees every op of hooks and backward too,
in the dtype that eager really used.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gradiff_worker import composites, float64_kernels, gpu_noise, noise, report
from gradiff_worker.twins import Twins, laid_out_like, wide

Arguments = dict[str, Any]

# The errors with which a kernel may say that it does not exist for float64.
_REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError)


@dataclasses.dataclass(frozen=True)
class _Plan:
    name: str
    noise_class: str
    names: tuple[str, ...]
    written: tuple[str, ...]
    moves_no_data: bool
    may_draw: bool
    is_composite: bool


@functools.cache
def _plan(op: Any) -> _Plan:
    arguments = op._schema.arguments
    written = [a.name for a in arguments if a.alias_info and a.alias_info.is_write]
    # Their schemas do not admit that they update the running statistics.
    if op.overloadpacket.__name__.endswith("batch_norm"):
        written += ["running_mean", "running_var"]
    noise_class = noise.class_of(op)
    return _Plan(
        noise.name_of(op),
        noise_class,
        tuple(argument.name for argument in arguments),
        tuple(written),
        op.is_view
        or torch.Tag.inplace_view in op.tags
        or op is torch.ops.aten._unsafe_view.default
        or op.namespace in ("profiler", "prim")
        or noise_class == "uninitialized",
        torch.Tag.nondeterministic_seeded in op.tags,
        composites.is_composite(op),
    )


def _is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def _tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return []


def _matching(twin: Any, real: Any) -> list[Any]:
    """The twins of `real`'s tensors. Kernels differ in which unwanted results they leave None."""
    if isinstance(real, list | tuple):
        return [tensor for pair in zip(twin, real, strict=False) for tensor in _matching(*pair)]
    return [twin] if isinstance(real, torch.Tensor) else []


def _amounts_for(call: "_Call", dtype: torch.dtype) -> noise.Amounts:
    plan, named = call.plan, call.named(call.args, call.kwargs)
    noise_class = noise.class_of_call(
        plan.noise_class, call.op.__name__, named.get("alpha", 1), _is_in_backward()
    )
    amounts = noise.amounts_for(noise_class, dtype)
    if not call.on_gpu:
        return amounts
    return gpu_noise.widen(amounts, plan.name, plan.noise_class, dtype, named)


class Shadow(TorchDispatchMode):
    def __init__(self, runs: range, in_compiled_call: Callable[[], bool]) -> None:
        super().__init__()
        self.runs = runs
        self._in_compiled_call = in_compiled_call
        self._twins = Twins(len(runs))
        self._noise = noise.Noise(runs)
        self._paused = False
        # While set, nothing gets twins.
        self.waiting = False
        # What `item()` would have given in each run, by what it gave.
        self._numbers: dict[float, list[float]] = {}

    def twins_of(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._twins.read(tensor if tensor.layout == torch.strided else tensor.to_dense())

    def twins_of_number(self, number: float) -> torch.Tensor:
        return torch.tensor(
            self._numbers.get(number, [number] * len(self.runs)), dtype=torch.float64
        )

    def forget(self, tensor: torch.Tensor) -> None:
        """From now on its real values count as exact."""
        self._twins.forget(tensor)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._paused = True
        try:
            yield
        finally:
            self._paused = False

    def __torch_dispatch__(
        self, op: Any, _types: Any, args: tuple[Any, ...] = (), kwargs: Arguments | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._paused:
            return op(*args, **kwargs)
        plan = _plan(op)
        if plan.is_composite:
            operands = _tensors_in([args, list(kwargs.values())])
            # Nested tensors and subclasses have kernels of their own for whole ops.
            if all(map(report.is_plain, operands)) and composites.is_split_on(op, operands):
                with self:
                    return composites.run_parts(op, args, kwargs)
        if self.waiting or plan.moves_no_data:
            return op(*args, **kwargs)
        operands = _tensors_in([args, list(kwargs.values())])
        # Elsewhere both sides run the same kernels, which on the same values give the same bits.
        may_differ = self._in_compiled_call() or _is_in_backward()
        if not (may_differ or any(map(self._twins.has, operands))) or not all(
            map(report.is_plain, operands)
        ):
            return op(*args, **kwargs)
        return self._run(op, plan, args, kwargs, operands)

    def _run(
        self,
        op: Any,
        plan: _Plan,
        args: tuple[Any, ...],
        kwargs: Arguments,
        operands: list[torch.Tensor],
    ) -> Any:
        named = dict(zip(plan.names, args, strict=False)) | kwargs
        written = _tensors_in([named.get(name) for name in plan.written])
        if named.get("training") is False:
            written = []
        rows = {id(tensor): self._twins.read(tensor) for tensor in operands}
        for tensor in written:
            rows[id(tensor)] = rows[id(tensor)].clone()
        random_state = report.random_state() if plan.may_draw else None

        real = op(*args, **kwargs)

        if random_state and report.digest(random_state) == report.digest(report.random_state()):
            random_state = None
        results = _tensors_in(real)
        changed = [tensor for tensor in written if not any(tensor is result for result in results)]
        dtypes = [t.dtype for t in results + changed + operands if t.is_floating_point()]
        on_gpu = any(gpu_noise.is_gpu(tensor.device) for tensor in results + operands)
        call = _Call(op, plan, args, kwargs, real, rows, changed, on_gpu)
        amounts = _amounts_for(call, dtypes[0]) if dtypes else noise.Amounts()
        factors = gpu_noise.factors(plan.noise_class, named) if amounts.truncates else []
        for tensor in operands:
            if tensor.is_floating_point():
                is_factor = any(tensor is factor for factor in factors)
                rows[id(tensor)] = self._noise.perturb_operand(rows[id(tensor)], amounts, is_factor)
        outputs, narrow = self._repeat(call, dtypes[0] if dtypes else None, random_state)
        if isinstance(real, float):
            self._numbers[real] = [float(output[0]) for output in outputs]
            return real
        first = rows[id(operands[0])] if operands else None
        for index, tensor in enumerate(results + changed):
            column = [
                output[index]
                for output in outputs
                if index < len(output) and output[index] is not None
            ]
            if len(column) < len(outputs) or any(twin.shape != tensor.shape for twin in column):
                # The shape depends on values, or on the dtype as a workspace's does.
                self._twins.forget(tensor)
                continue
            values = (torch.stack(column) if len(column) > 1 else column[0][None]).to(
                wide(tensor.dtype)
            )
            if tensor.is_floating_point():
                own = amounts
                if plan.noise_class == "norm" and index == 0:
                    own = noise.for_normalized(amounts, named.get("weight"), *results[1:3])
                values = self._degrade(values, tensor.dtype, call, own, first, narrow)
            self._twins.write(tensor, values)
        return real

    def _degrade(
        self,
        values: torch.Tensor,
        dtype: torch.dtype,
        call: "_Call",
        amounts: noise.Amounts,
        first: torch.Tensor | None,
        narrow: bool,
    ) -> torch.Tensor:
        if narrow:
            # Already on the grid, where rounding would add nothing.
            amounts = noise.Amounts(results=torch.finfo(dtype).eps)
        values = self._noise.perturb_result(values, amounts, first)
        # Rounding a mere copy would break its tie with the original.
        return values if call.only_copies(dtype) else self._noise.round(values, dtype)

    def _repeat(
        self, call: "_Call", dtype: torch.dtype | None, random_state: list[torch.Tensor] | None
    ) -> tuple[list[list[Any]], bool]:
        """Each run's results, and whether they had to be computed in the real dtypes."""
        kernel = call.float64_kernel() if random_state is None else None
        if kernel is not None:
            with contextlib.suppress(*_REFUSALS), _default_dtype(torch.float64):
                return [
                    call.in_float64(kernel, row, self._number_in(row, call, dtype))
                    for row in range(len(self.runs))
                ], False
        after = report.random_state()
        outputs = []
        for row in range(len(self.runs)):
            # The numbers drawn depend on the dtype and the strides.
            report.set_random_state(random_state or after)
            outputs.append(call.in_real_dtypes(row))
        report.set_random_state(after)
        return outputs, True

    def _number_in(
        self, row: int, call: "_Call", dtype: torch.dtype | None
    ) -> Callable[[float], float]:
        rounds = dtype is not None and call.plan.noise_class in ("copy", "rounded", "function")

        def number(real: float) -> float:
            twin = self._numbers[real][row] if real in self._numbers else real
            return self._noise.round_number(twin, dtype, self.runs[row]) if rounds else twin

        return number


@dataclasses.dataclass
class _Call:
    op: Any
    plan: _Plan
    args: tuple[Any, ...]
    kwargs: Arguments
    real: Any
    # The twins of each operand, by its id.
    rows: dict[int, torch.Tensor]
    # Operands that the op writes to but does not return.
    changed: list[torch.Tensor]
    on_gpu: bool

    def named(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        return dict(zip(self.plan.names, args, strict=False)) | kwargs

    def float64_kernel(self) -> Callable[..., Any] | None:
        """A function with the op's arguments and results that is safe to call on float64."""
        if float64_kernels.accepts_float64(self.op, self.on_gpu):
            return self.op
        substitute = float64_kernels.substitute_for(self.op, self.named(self.args, self.kwargs))
        if substitute is None:
            return None

        def kernel(*args: Any, **kwargs: Any) -> list[Any]:
            results = substitute(self.named(args, kwargs))
            return [*results, *[None] * (len(self.real) - len(results))]

        return kernel

    def only_copies(self, dtype: torch.dtype) -> bool:
        """Whether each result is some operand's value, with no conversion."""
        sources = {tensor.dtype for tensor in _tensors_in(self.args)} - {torch.bool}
        floating = {source for source in sources if source.is_floating_point}
        is_cast = self.op.__name__.startswith(("_to_copy", "copy"))
        return self.plan.noise_class == "copy" and (sources if is_cast else floating) <= {dtype}

    def in_float64(
        self, kernel: Callable[..., Any], row: int, number: Callable[[float], float]
    ) -> list[Any]:
        def convert(name: str, value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return wide(value)
            if isinstance(value, float):
                return number(value)
            return False if name == "half_to_float" else value

        return self._apply(kernel, lambda tensor: self.rows[id(tensor)][row], convert)

    def in_real_dtypes(self, row: int) -> list[Any]:
        def narrowed(tensor: torch.Tensor) -> torch.Tensor:
            return laid_out_like(tensor, self.rows[id(tensor)][row])

        return self._apply(self.op, narrowed, lambda _name, value: value)

    def _apply(
        self,
        kernel: Callable[..., Any],
        twin_of: Callable[[torch.Tensor], torch.Tensor],
        convert: Callable[[str, Any], Any],
    ) -> list[Any]:
        twins: dict[int, torch.Tensor] = {}

        def substitute(name: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                # The margin losses keep a mask in floats, and refuse one with noise on it.
                twins[id(value)] = twin_of(value).round() if name == "is_target" else twin_of(value)
                return twins[id(value)]
            if isinstance(value, list | tuple):
                return [substitute(name, item) for item in value]
            return convert(name, value)

        args = [substitute(*pair) for pair in zip(self.plan.names, self.args, strict=False)]
        result = kernel(
            *args, **{name: substitute(name, value) for name, value in self.kwargs.items()}
        )
        if isinstance(result, float):
            return [result]
        return _matching(result, self.real) + [twins[id(tensor)] for tensor in self.changed]


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
