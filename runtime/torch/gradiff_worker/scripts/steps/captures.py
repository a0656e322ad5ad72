"""Captures some of a script's compiled calls, so that they can be replayed once it has stopped."""

import contextlib
import dataclasses
import functools
import gc
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from gradiff_worker.compiling.monitor import CompiledFunction, CompileMonitor
from gradiff_worker.replay.call import Backward, CapturedCall
from gradiff_worker.replay.compiled_call import CompiledCall, Compiler
from gradiff_worker.replay.custom_ops import users_ops
from gradiff_worker.replay.graphs.capture import GraphWatcher
from gradiff_worker.replay.modes import Modes
from gradiff_worker.replay.places import ModuleNames
from gradiff_worker.replay.server import ReplayServer
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps.variables import Variables
from gradiff_worker.settings import current_values
from gradiff_worker.wire import Message

# Each capture holds a copy of the model's weights.
_MOST_CAPTURES = 4


@dataclasses.dataclass
class Capture:
    subject: CompiledCall
    step: int
    # How many ops the graphs had run before the call, and how many they ran in it.
    ops_before: int
    ops: int = 0
    backward_step: int | None = None
    # Until a backward pass reaches them: each result's autograd node, and its place in that node.
    edges: dict[str, tuple[Any, int]] = dataclasses.field(default_factory=dict)

    def note_result(self, result: Any) -> None:
        self.ops = self.subject.watcher.ops_run - self.ops_before
        self.edges = {
            label: (tensor.grad_fn, tensor.output_nr)
            for label, tensor in self.subject.call.result_labels(result).items()
            if tensor.grad_fn is not None
        }


class Captures:
    def __init__(self, monitor: CompileMonitor, request: Message) -> None:
        """Captures the first call of each compiled function in each mode, such as training.

        If the request has "captures_up_to", it captures the last calls up to that step instead.
        """
        self._request = request
        self._watcher = GraphWatcher(monitor.compile_unwatched)
        # The watcher stays installed until the worker ends.
        self._installed = self._watcher.installed()
        self._installed.__enter__()
        self._captures: list[Capture] = []
        self._kinds: set[Any] = set()

    def before_call(
        self,
        step: int,
        compiled: CompiledFunction,
        arguments: tuple[tuple[Any, ...], dict[str, Any]],
        variables: Variables,
    ) -> Capture | None:
        if not self._is_wanted(step, compiled):
            return None
        call = CapturedCall(compiled.model, *arguments, variables)
        call.line = user_code.line_in_main()
        compiler = Compiler(
            compiled.options, current_values(), [], self._request["interpreter"], None, True
        )
        names = ModuleNames(compiled.model, list(call.state.objects.values()), variables)
        subject = CompiledCall(call, compiler, self._watcher, names, compiled.function)
        self._captures.append(Capture(subject, step, self._watcher.ops_run))
        return self._captures[-1]

    def _is_wanted(self, step: int, compiled: CompiledFunction) -> bool:
        # A call under `vmap` or `grad` gets tensors that cannot outlive the transform.
        if len(self._captures) >= _MOST_CAPTURES or torch._C._are_functorch_transforms_active():
            return False
        if (last := self._request["captures_up_to"]) is not None:
            return bool(last - step < _MOST_CAPTURES)
        kind = (id(compiled.function), Modes.current(), getattr(compiled.model, "training", None))
        is_new = kind not in self._kinds
        self._kinds.add(kind)
        return is_new

    @contextlib.contextmanager
    def around_backward(self, step: int) -> Iterator[None]:
        """Notes the gradients that a backward pass sends to the results of captured calls."""
        with contextlib.ExitStack() as hooks:
            # Compiled autograd would trace the hooks as part of the user's backward pass.
            if not torch._dynamo.compiled_autograd.compiled_autograd_enabled:
                for capture in self._captures:
                    for label, (node, output) in capture.edges.items():
                        note = functools.partial(_note_cotangent, capture, step, label, output)
                        hooks.enter_context(node.register_prehook(note))
            line = user_code.line_in_main()
            yield
        for capture in self._captures:
            if capture.backward_step == step and capture.subject.call.backward:
                capture.subject.call.backward.line = line
                capture.edges = {}

    def offer_to(self, server: ReplayServer) -> Message:
        """Returns the descriptions of the captured calls. The script must not go on afterwards."""
        calls = [
            server.add(each.subject)
            | {"step": each.step, "backward_step": each.backward_step, "ops": each.ops}
            for each in self._captures
        ]
        return {"captured": calls, "has_custom_ops": bool(users_ops(self._watcher.custom_ops_run))}


def _note_cotangent(
    capture: Capture, step: int, label: str, output: int, gradients: tuple[Any, ...]
) -> None:
    call = capture.subject.call
    if gradients[output] is not None:
        capture.backward_step = step
        call.backward = call.backward or Backward(Modes.current(), {})
        assert call.backward.cotangents is not None
        call.backward.cotangents[label] = gradients[output].detach().clone()


def free_optimizers() -> None:
    """Frees the optimizers' state and gradients, to make room for replays of a stopped script."""
    for each in gc.get_objects():
        if issubclass(type(each), torch.optim.Optimizer):
            vars(each).get("state", {}).clear()
            for group in vars(each).get("param_groups", ()):
                for parameter in tree_leaves(group["params"]):
                    parameter.grad = None
