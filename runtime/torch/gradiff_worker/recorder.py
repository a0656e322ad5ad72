"""Reports each compiled call and backward pass of a script as a step.

The first eager run also saves what each step left behind. Later runs load that after reporting
their own, so every step starts from the same state and rounding does not compound.
"""

import collections
import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.eval_frame import skip_code

from gradiff_worker import gpu, report
from gradiff_worker.compiles import Compiles
from gradiff_worker.names import Named, tensors_under
from gradiff_worker.shadow import Shadow
from gradiff_worker.wire import Message, Wire, text

# Larger tensors are taken for data sets: they are neither copied to detect writes nor compared at
# the end.
_DATA_SET_BYTES = 128 << 20
_FIRST_ROUND = 9


@dataclasses.dataclass
class _Item:
    label: str
    value: torch.Tensor | float | None
    role: str = "value"
    aliases: str = ""
    # Whether later steps start from eager's value.
    carried: bool = False


class Recorder:
    def __init__(
        self, wire: Wire, request: Message, compiles: Compiles, stop: Callable[[str], None]
    ) -> None:
        self.shadow = (
            Shadow(range(*request["runs"]), lambda: compiles.depth > 0)
            if request["side"] == "shadow"
            else None
        )
        self.script_globals: dict[str, Any] = {}
        self._wire = wire
        self._request = request
        self._compiles = compiles
        self._stop = stop
        self._wanted = set(request.get("labels", ()))
        self._steps = 0
        self._bytes = 0
        self._occurrences: collections.Counter[str] = collections.Counter()
        # What compiled calls were given since the last backward, which may have no other name.
        self._passed: dict[str, Any] = {}
        self._first_shadowed = 0
        # The first round follows everything. Later ones are about one step, and many.
        if self.shadow and request["runs"][0] >= _FIRST_ROUND:
            self._first_shadowed = self._start_of_wanted_iteration()
            self.shadow.waiting = self._first_shadowed > 0
        compiles.on_call = self._on_call
        self._watch_backward()

    def finish(self, error: BaseException | None) -> None:
        with self._unobserved():
            named = {
                name: t
                for name, t in tensors_under([] if gpu.is_broken() else self._globals()).items()
                if t.is_sparse or t.nbytes <= _DATA_SET_BYTES
            }
            gradients = {f"{name}.grad": t.grad for name, t in named.items() if _keeps_grad(t)}
            items = [
                _Item(name, t, "leftover")
                for name, t in (named | gradients).items()
                if t is None or not (gpu.is_overwritten(t) or gpu.is_replayed_output(t))
            ]
            self._report({"label": "the end of the script"}, " at the end", items, error)

    def _start_of_wanted_iteration(self) -> int:
        """The step after the last backward that comes before any wanted tensor."""
        start = 0
        for step in itertools.count():
            saved = self._saved(step)
            if not saved["random"] or self._wanted & set(saved["labels"]):
                break
            if saved["tensors"] and not saved["is_call"]:
                start = step + 1
        # What the script leaves at its end may come from any step.
        return start if self._file(step + 1).exists() else 0

    def _on_call(
        self, model: Any, call: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        # An error in the script's earlier kernels must not be taken for this call's.
        gpu.synchronize()
        name = _name_of(model)
        step, suffix = self._begin(f"the call of {name}", "call")
        with self._unobserved():
            given = [
                *((f"argument {i} of {name}", arg) for i, arg in enumerate(args)),
                *((f"argument {key} of {name}", arg) for key, arg in kwargs.items()),
            ]
            self._passed.update([*given, (name, model)])
            arguments = tensors_under(given)
            reachable = self._reachable()
            before = {label: _Snapshot(tensor) for label, tensor in reachable.items()}
            random_before = report.digest(report.random_state())
        uncompiled_before = self._compiles.calls_without_graph
        try:
            result = call()
            gpu.synchronize()
        except Exception as error:
            with self._unobserved():
                self._report(step, suffix, [], error)
            raise
        with self._unobserved():
            step["ran_graph"] = self._compiles.calls_without_graph == uncompiled_before
            step["draws"] = report.digest(report.random_state()) != random_before
            items = _results(f"the result of {name}", result, arguments)
            self._report(step, suffix, items + self._effects(before, suffix), None)
        return result

    def _effects(self, before: dict[str, "_Snapshot"], suffix: str) -> list[_Item]:
        """What the call wrote to, and the gradients that a backward within it left."""
        recorded = self._saved(self._steps)["labels"]
        is_first = self._request["saves"]
        reachable = self._reachable()
        items = []
        for name, tensor in reachable.items():
            old = before.get(name)
            label = f"{name} after the call"
            # Only eager's version counters are to be trusted.
            written = (
                (old is None or old.is_touched(tensor)) if is_first else label + suffix in recorded
            )
            is_watched = old is not None and not gpu.is_replayed_output(tensor)
            if written or (is_watched and before[name].has_changed(tensor)):
                items.append(_Item(label, tensor, carried=True))
            label = f"{name}.grad after the call"
            got_grad = (
                old is not None and old.has_new_grad(tensor)
                if is_first
                else label + suffix in recorded
            )
            if got_grad:
                items.append(_Item(label, tensor.grad, "gradient", carried=True))
        # A pending backward may have saved what was written, unless the call made a whole step.
        stepped = any(item.role == "value" and _keeps_grad(item.value) for item in items)
        return [
            dataclasses.replace(item, carried=stepped or item.role == "gradient") for item in items
        ]

    def _watch_backward(self) -> None:
        # Replacing `backward` or `grad` themselves would change what Dynamo traces.
        run_engine = torch.autograd._engine_run_backward

        def run_backward(*args: Any, **kwargs: Any) -> Any:
            if self._compiles.depth:
                self._backward_contexts.add(_autocast_state())
                return run_engine(*args, **kwargs)
            return self._on_backward(lambda: run_engine(*args, **kwargs), kwargs["accumulate_grad"])

        self._backward_contexts: set[str] = set()
        skip_code(run_backward.__code__)
        torch.autograd._engine_run_backward = run_backward

    def _on_backward(self, run: Callable[[], Any], accumulates: bool) -> Any:
        gpu.synchronize()
        step, suffix = self._begin("the backward" if accumulates else "autograd.grad", "pass")
        self._backward_contexts.add(_autocast_state())
        graphs_before = self._compiles.graphs_run
        self._compiles.depth += 1
        try:
            result = run()
            gpu.synchronize()
        except Exception as error:
            with self._unobserved():
                self._report(step, suffix, [], error)
            raise
        finally:
            self._compiles.depth -= 1
        # Compiled autograd is a compiled call too.
        self._compiles.calls += self._compiles.graphs_run != graphs_before
        with self._unobserved():
            if accumulates:
                named = self._reachable().items()
                items = [
                    _Item(f"{name}.grad", t.grad, "gradient", carried=True)
                    for name, t in named
                    if _keeps_grad(t)
                ]
            else:
                items = [
                    _Item(
                        f"gradient {i} from autograd.grad",
                        g,
                        "gradient",
                        carried=g is not None and not g.requires_grad,
                    )
                    for i, g in enumerate(result)
                ]
            self._report(step, suffix, items, None)
        self._passed.clear()
        return result

    def _begin(self, label: str, noun: str) -> tuple[Message, str]:
        """The step so far, and what makes its tensors' labels unique."""
        self._occurrences[noun + label] += 1
        count = self._occurrences[noun + label]
        suffix = f" ({noun} {count})" if count > 1 else ""
        lines = [
            frame.f_lineno
            for frame in _frames()
            if frame.f_code.co_filename == self._request["path"]
        ]
        return {"label": text(label + suffix), "line": lines[0] if lines else 0}, suffix

    def _report(
        self, step: Message, suffix: str, items: list[_Item], error: BaseException | None
    ) -> None:
        for item in items:
            item.label = text(item.label + suffix)
        if error is not None:
            step["failure"] = report.failure(error, self._request["path"])
        step.update(
            state=report.global_state(),
            random_state=report.digest(report.random_state()),
            backward_autocast=sorted(self._backward_contexts),
        )
        self._wire.send({"type": "step", **step})
        for item in items:
            self._send(item)
        self._carry(items, "ran_graph" in step)
        self._steps += 1
        if self.shadow:
            self.shadow.waiting = self._steps < self._first_shadowed
        if self.shadow and not self._wanted:
            self._stop("")
        if self._steps >= self._request["max_steps"] or (
            self._request["saves"] and self._bytes > self._request["max_bytes"]
        ):
            self._stop("limit")

    def _send(self, item: _Item) -> None:
        value = item.value
        if self.shadow is None:
            tensor = (
                torch.tensor(
                    value,
                    dtype=torch.float64 if isinstance(value, float) else torch.int64,
                    device="cpu",
                )
                if isinstance(value, int | float)
                else value
            )
            report.send_tensor(
                self._wire, tensor, label=item.label, role=item.role, aliases=item.aliases
            )
            self._bytes += 0 if tensor is None else tensor.numel() * tensor.element_size()
        elif item.label in self._wanted and value is not None:
            twins = (
                self.shadow.twins_of(value)
                if isinstance(value, torch.Tensor)
                else self.shadow.twins_of_number(value)
            )
            report.send_twins(self._wire, item.label, twins)
            self._wanted.remove(item.label)

    def _carry(self, items: list[_Item], is_call: bool) -> None:
        carried = {
            item.label: item.value
            for item in items
            if item.carried and isinstance(item.value, torch.Tensor) and report.is_plain(item.value)
        }
        if self._request["saves"]:
            tensors = {label: tensor.detach().clone() for label, tensor in carried.items()}
            torch.save(
                {
                    "tensors": tensors,
                    "labels": [item.label for item in items],
                    "random": report.random_state(),
                    "is_call": is_call,
                },
                self._file(self._steps),
            )
            return
        saved = self._saved(self._steps)
        for label, eager in saved["tensors"].items():
            tensor = carried.get(label)
            if (
                tensor is None
                or (tensor.dtype, tensor.shape) != (eager.dtype, eager.shape)
                or 0 in tensor.stride()
            ):
                continue
            # Through `data`, so that autograd sees no write.
            tensor.data.copy_(eager)
            if self.shadow:
                self.shadow.forget(tensor)
        if saved["random"]:
            report.set_random_state(saved["random"])

    def _file(self, step: int) -> Path:
        return Path(self._request["trace"], f"{step}.pt")

    def _saved(self, step: int) -> Message:
        if self._request["saves"] or not self._file(step).exists():
            return {"tensors": {}, "labels": [], "random": []}
        saved: Message = torch.load(self._file(step), mmap=True)
        return saved

    def _globals(self) -> list[tuple[str, Any]]:
        names = [item for item in self.script_globals.items() if not item[0].startswith("__")]
        # Tensors and modules first, so that they lend their names and not what contains them.
        return sorted(
            names, key=lambda item: not isinstance(item[1], torch.Tensor | torch.nn.Module)
        )

    def _reachable(self) -> Named:
        local = [
            item
            for frame in _frames()
            if frame.f_globals is self.script_globals and frame.f_locals is not frame.f_globals
            for item in frame.f_locals.items()
        ]
        return tensors_under([*local, *self._globals(), *self._passed.items()])

    def _unobserved(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        stack.enter_context(torch._C.DisableTorchFunction())
        if self.shadow:
            stack.enter_context(self.shadow.paused())
        return stack


class _Snapshot:
    """Enough of a tensor's past to tell whether a call wrote to it or to its gradient."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._identity = _identity(tensor)
        self._grad = tensor.grad if _keeps_grad(tensor) else None
        self._grad_identity = _identity(self._grad)
        # Parameters are many, and a write to one always shows in its version.
        copied = (
            report.is_plain(tensor) and not _keeps_grad(tensor) and tensor.nbytes <= _DATA_SET_BYTES
        )
        self._values = report.dense(tensor).clone() if copied else None

    def is_touched(self, tensor: torch.Tensor) -> bool:
        return _identity(tensor) != self._identity

    def has_changed(self, tensor: torch.Tensor) -> bool:
        if self._values is None or id(tensor) != self._identity[0]:
            return False
        return not torch.equal(
            self._values.view(-1).view(torch.uint8), report.dense(tensor).view(-1).view(torch.uint8)
        )

    def has_new_grad(self, tensor: torch.Tensor) -> bool:
        return _keeps_grad(tensor) and _identity(tensor.grad) != self._grad_identity


def _identity(tensor: torch.Tensor | None) -> tuple[int, int]:
    return id(tensor), 0 if tensor is None or tensor.is_inference() else tensor._version


def _keeps_grad(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and bool(
        tensor.retains_grad or (tensor.is_leaf and tensor.requires_grad)
    )


def _frames() -> list[Any]:
    frames = [sys._getframe(1)]
    while caller := frames[-1].f_back:
        frames.append(caller)
    return frames


def _name_of(model: Any) -> str:
    owner = getattr(model, "__self__", model)
    if isinstance(owner, torch.nn.Module):
        return type(owner).__name__
    return str(getattr(model, "__name__", type(model).__name__))


def _results(label: str, result: Any, arguments: Named) -> list[_Item]:
    tensors = tensors_under([(label, result)], once=False)
    aliases = report.aliases([*arguments.items(), *tensors.items()])
    items = [_Item(name, tensor, aliases=aliases.get(name, "")) for name, tensor in tensors.items()]
    parts = (
        [(f"{label}[{i}]", part) for i, part in enumerate(result)]
        if isinstance(result, list | tuple)
        else [(label, result)]
    )
    return items + [
        _Item(name, part) for name, part in parts if part is None or isinstance(part, int | float)
    ]


def _autocast_state() -> str:
    for device in ("cuda", "cpu"):
        if torch.is_autocast_enabled(device):
            return f"{device} {torch.get_autocast_dtype(device)}"
    return "off"
