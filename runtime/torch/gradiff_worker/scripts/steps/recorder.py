"""Reports each compiled call and backward pass of a script as a step.

The first eager run also saves what each step left behind. Later runs load that after reporting
their own, so every step starts from the same state and rounding does not compound.
"""

import collections
import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo.eval_frame import skip_code

from gradiff_worker.compiling.monitor import CompileMonitor
from gradiff_worker.float64.runs import NUMPY, Float64Runs
from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.messages import send_float64_runs, send_tensor
from gradiff_worker.observing.tensor_data import digest
from gradiff_worker.observing.torch_state import get_random_state, global_state
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps import effects, python_values
from gradiff_worker.scripts.steps.effects import Item, keeps_grad
from gradiff_worker.scripts.steps.python_values import PythonValue
from gradiff_worker.scripts.steps.reachable import (
    DATA_SET_BYTES,
    Reachable,
    reachable_from,
    without_transforms,
)
from gradiff_worker.scripts.steps.saved_steps import SavedSteps
from gradiff_worker.scripts.threads import ThreadScheduler
from gradiff_worker.wire import Message, Wire, text


class Recorder:
    def __init__(
        self, wire: Wire, request: Message, monitor: CompileMonitor, stop: Callable[[str], None]
    ) -> None:
        self.float64 = (
            Float64Runs(range(*request["runs"]), lambda: monitor.depth > 0)
            if request["side"] == "float64"
            else None
        )
        # Whether a compiled call has looked at the time, so that Python values may depend on it.
        self.has_read_clock = False
        self._wire = wire
        self._request = request
        self._monitor = monitor
        self._stop = stop
        self._trace = SavedSteps(request["trace"])
        self._turns = ThreadScheduler(
            monitor.other_threads, lambda: self.float64 or contextlib.nullcontext()
        )
        self._wanted = set(request.get("labels", ()))
        self._steps = 0
        self._bytes = 0
        self._occurrences: collections.Counter[str] = collections.Counter()
        self._backward_contexts: set[str] = set()
        # What compiled calls were given since the last backward. A temporary that gets a gradient
        # can be found only here.
        self._passed: dict[str, Any] = {}
        self._first_wanted = 0
        # Later rounds have many runs and want one step, so they skip the iterations before it.
        if self.float64 and not request["is_first_round"]:
            self._first_wanted = self._trace.start_of_iteration_with(self._wanted)
            self.float64.is_skipping = self._first_wanted > 0
        # The roots of the call that is under way, and the Python values that compiling changed.
        self._roots: list[tuple[str, Any]] = []
        self._changed_by_compiler: set[str] = set()
        monitor.on_call = self._on_call
        if monitor.enabled:
            monitor.around_compile = self._watch_compile
        self._watch_backward()

    def finish(self, failure: Message | None) -> None:
        if error := self._turns.first_error:
            failure = failure or describe_failure(error, user_code.main_file())
        with self._turns.step(), self._unobserved():
            found = reachable_from([] if gpu.is_broken() else _globals())
            named = {
                name: t
                for name, t in found.tensors.items()
                if name not in found.arrays and t.numel() * t.element_size() <= DATA_SET_BYTES
            }
            gradients = {f"{name}.grad": t.grad for name, t in named.items() if keeps_grad(t)}
            items = [
                Item(name, t, "leftover")
                for name, t in (named | gradients).items()
                if t is None or not (gpu.is_overwritten(t) or gpu.is_replayed_output(t))
            ]
            step = {"label": "the end of the script"} | ({"failure": failure} if failure else {})
            self._report(step, " at the end", items)

    def _on_call(
        self, model: Any, call: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        with self._turns.step():
            name = _name_of(model)
            step, suffix = self._begin(f"the call of {name}", "call")
            with self._unobserved():
                given = [
                    (f"argument {key} of {name}", arg)
                    for key, arg in (*enumerate(args), *kwargs.items())
                ]
                self._passed.update([*given, (name, model)])
                arguments = reachable_from(given).tensors
                self._roots = self._current_roots()
                before = effects.Snapshot(reachable_from(self._roots))
                random_before = digest(get_random_state())
            uncompiled_before = self._monitor.calls_without_graph
            result = self._run(call, step, suffix)
            with self._unobserved():
                returned = reachable_from([(f"the result of {name}", result)], once=False)
                step.update(
                    ran_graph=self._monitor.calls_without_graph == uncompiled_before,
                    draws=digest(get_random_state()) != random_before,
                    unreadable=returned.unreadable,
                )
                items = effects.results(returned, arguments) + self._changes(before, suffix)
                self._report(step, suffix, items)
                self._roots = []
            return result

    @contextlib.contextmanager
    def _watch_compile(self) -> Iterator[None]:
        """Compiling runs the user's backends, passes and fake kernels, which may keep notes."""
        with self._unobserved():
            before = reachable_from(self._roots + _globals()).values
        try:
            yield
        finally:
            with self._unobserved():
                after = reachable_from(self._roots + _globals()).values
            self._changed_by_compiler |= {
                f"{name} after the call" for name in after if after[name] != before.get(name)
            }

    def _changes(self, before: effects.Snapshot, suffix: str) -> list[Item]:
        after = self._reachable()
        if self._request["is_first_run"]:
            return before.changes(after, None)
        in_eager = self._trace.roles(self._steps)
        items = before.changes(after, lambda label: text(label + suffix) in in_eager)
        items = [
            item
            for item in items
            if not isinstance(item.value, PythonValue)
            or text(item.label + suffix) in in_eager
            or not (item.label in self._changed_by_compiler or self._monitor.uses_own_backend())
        ]
        reported = {text(item.label + suffix) for item in items}
        return items + [
            Item(label.removesuffix(suffix), python_values.UNDEFINED, role)
            for label, role in in_eager.items()
            if role == "variable" and label not in reported
        ]

    def _watch_backward(self) -> None:
        # Replacing `backward` or `grad` themselves would change what Dynamo traces.
        run_engine = torch.autograd._engine_run_backward

        def run_backward(*args: Any, **kwargs: Any) -> Any:
            if self._monitor.is_inside_step():
                self._backward_contexts.add(_autocast_state())
                return run_engine(*args, **kwargs)
            with self._turns.step():
                return self._on_backward(
                    lambda: run_engine(*args, **kwargs), kwargs["accumulate_grad"]
                )

        skip_code(run_backward.__code__)
        torch.autograd._engine_run_backward = run_backward

    def _on_backward(self, run: Callable[[], Any], accumulates: bool) -> Any:
        step, suffix = self._begin("the backward" if accumulates else "autograd.grad", "pass")
        self._backward_contexts.add(_autocast_state())
        graphs_before = self._monitor.graphs_run
        self._monitor.depth += 1
        try:
            result = self._run(run, step, suffix)
        finally:
            self._monitor.depth -= 1
        # Compiled autograd is a compiled call too.
        self._monitor.calls += self._monitor.graphs_run != graphs_before
        with self._unobserved():
            if accumulates:
                items = [
                    Item(f"{name}.grad", t.grad, "gradient", is_restored=True)
                    for name, t in self._reachable().tensors.items()
                    if keeps_grad(t)
                ]
            else:
                items = [
                    Item(
                        f"gradient {i} from autograd.grad",
                        None if g is None else without_transforms(g),
                        "gradient",
                        is_restored=g is not None and not g.requires_grad,
                    )
                    for i, g in enumerate(result)
                ]
            self._report(step, suffix, items)
        self._passed.clear()
        return result

    def _begin(self, label: str, noun: str) -> tuple[Message, str]:
        """The step so far, and what makes its tensors' labels unique."""
        # An error in the script's earlier kernels must not be taken for this step's.
        gpu.synchronize()
        self._occurrences[noun + label] += 1
        count = self._occurrences[noun + label]
        suffix = f" ({noun} {count})" if count > 1 else ""
        thread = f" in thread {number}" if (number := self._turns.thread_number()) else ""
        return {"label": text(label + suffix + thread), "line": user_code.line_in_main()}, suffix

    def _run(self, work: Callable[[], Any], step: Message, suffix: str) -> Any:
        try:
            result = work()
            gpu.synchronize()
        except Exception as error:
            with self._unobserved():
                step["failure"] = describe_failure(error, user_code.main_file())
                self._report(step, suffix, [])
            raise
        return result

    def _report(self, step: Message, suffix: str, items: list[Item]) -> None:
        for item in items:
            item.label = text(item.label + suffix)
        step.update(
            state=global_state(),
            random_state=digest(get_random_state()),
            backward_autocast=sorted(self._backward_contexts),
        )
        with self._wire.batch():
            self._wire.send({"type": "step", **step})
            for item in items:
                self._send_copies(self.float64, item) if self.float64 else self._send(item)
        self._carry(items, "ran_graph" in step)
        self._steps += 1
        if self.float64:
            self.float64.is_skipping = self._steps < self._first_wanted
            self.float64.unfollowed = ""
        if self.float64 and not self._wanted:
            self._stop("")
        if self._steps >= self._request["max_steps"] or (
            self._request["is_first_run"] and self._bytes > self._request["max_bytes"]
        ):
            self._stop("limit")

    def _send(self, item: Item) -> None:
        fields = {"label": item.label, "role": item.role, "aliases": item.aliases}
        tensor = item.value
        if isinstance(tensor, PythonValue):
            fields.update(dtype=tensor.kind, text=str(tensor))
            tensor = tensor.as_tensor()
        send_tensor(self._wire, tensor, **fields)
        self._bytes += 0 if tensor is None else tensor.numel() * tensor.element_size()

    def _send_copies(self, float64: Float64Runs, item: Item) -> None:
        if item.label not in self._wanted or item.value is None:
            return
        tensor = item.value.as_tensor() if isinstance(item.value, PythonValue) else item.value
        unfollowed = NUMPY if item.is_array else float64.unfollowed_in(tensor) or float64.unfollowed
        if isinstance(item.value, PythonValue) and not unfollowed:
            unfollowed = (
                NUMPY if item.value.numpy_dtype else "the clock" if self.has_read_clock else ""
            )
        send_float64_runs(self._wire, item.label, float64.copies_of(tensor), unfollowed)
        self._wanted.remove(item.label)

    def _carry(self, items: list[Item], is_call: bool) -> None:
        if self._request["is_first_run"]:
            self._trace.save(self._steps, items, is_call)
            return
        is_restored = [
            item for item in items if item.is_restored or self._request["replaces_results"]
        ]
        for tensor in self._trace.restore(self._steps, is_restored):
            if self.float64:
                self.float64.forget(tensor)

    def _reachable(self) -> Reachable:
        return reachable_from(self._current_roots())

    def _current_roots(self) -> list[tuple[str, Any]]:
        local = [
            item
            for frame in user_code.frames()
            if frame.f_locals is not frame.f_globals
            for item in frame.f_locals.items()
        ]
        return [*local, *_globals(), *self._passed.items()]

    @contextlib.contextmanager
    def _unobserved(self) -> Iterator[None]:
        """The script must neither see the recorder's own work nor get the blame for its errors."""
        try:
            with (
                torch._C.DisableTorchFunction(),
                torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack(),
                self.float64.paused() if self.float64 else contextlib.nullcontext(),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore")
                yield
        except Exception as error:
            why = text(f"gradiff cannot observe this script ({type(error).__name__}: {error})", 300)
            self._wire.send(
                {"type": "step", "label": "", "state": [], "failure": {"unsupported": why}}
            )
            self._stop("error")


def _globals() -> list[tuple[str, Any]]:
    """The script's global names, and then those of the user's other modules."""
    names = [
        (name if prefix == "__main__" else f"{prefix}.{name}", value)
        for prefix, module in user_code.modules().items()
        for name, value in list(vars(module).items())
        if not name.startswith("__")
    ]
    # Tensors and modules first, so that they lend their names and not what contains them. Code
    # last, since what a function has captured often has a shorter name too.
    return sorted(
        names,
        key=lambda item: (
            not issubclass(type(item[1]), torch.Tensor | torch.nn.Module),
            callable(item[1]),
        ),
    )


def _name_of(model: Any) -> str:
    owner = getattr(model, "__self__", model)
    if isinstance(owner, torch.nn.Module):
        return type(owner).__name__
    return str(getattr(model, "__name__", type(model).__name__))


def _autocast_state() -> str:
    for device in ("cuda", "cpu"):
        if torch.is_autocast_enabled(device):
            return f"{device} {torch.get_autocast_dtype(device)}"
    return "off"
