"""Finds where Dynamo's graph already differs from the Python code that it was traced from."""

import contextlib
import functools
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

from gradiff_worker.observing.tensor_data import dense, digest, is_plain
from gradiff_worker.replay.call import Backward, CapturedCall
from gradiff_worker.replay.compiled_call import CompiledCall
from gradiff_worker.replay.graphs.ops import GraphInterpreter, OpTable
from gradiff_worker.replay.modes import Modes
from gradiff_worker.scripts.steps.reachable import unwrapped


def calls_of_submodules(parent: CompiledCall) -> list[CapturedCall]:
    """Captures the calls that a call makes to modules directly, with eager's values."""
    calls: list[CapturedCall] = []
    root = unwrapped(parent.call.model)
    run_module = torch.nn.Module._call_impl

    # A hook on each module would become part of the state that a capture saves and restores.
    def capture_and_run(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if module is root or id(module) not in parent.call.state.objects:
            return run_module(module, *args, **kwargs)
        call = CapturedCall(module, args, kwargs, [])
        with mock.patch.object(torch.nn.Module, "_call_impl", run_module):
            result = run_module(module, *args, **kwargs)
        calls.append(call)
        for label, tensor in call.result_labels(result).items():
            if tensor.requires_grad:
                hooks.enter_context(
                    tensor.register_hook(functools.partial(_note_cotangent, call, label))
                )
        return result

    def run_model(*args: Any, **kwargs: Any) -> Any:
        with mock.patch.object(torch.nn.Module, "_call_impl", capture_and_run):
            return parent.call.model(*args, **kwargs)

    with torch.compiler.set_stance("force_eager"), contextlib.ExitStack() as hooks:
        list(parent.call.replay(run_model, contextlib.nullcontext()))
    return calls


def _note_cotangent(call: CapturedCall, label: str, gradient: torch.Tensor | None) -> None:
    if gradient is not None:
        call.backward = call.backward or Backward(Modes.current(), {})
        assert call.backward.cotangents is not None
        call.backward.cotangents[label] = gradient.detach().clone()


def first_op_unlike_eager(subject: CompiledCall, table: OpTable) -> int | None:
    """Returns the first op of the call's graphs that computes a tensor which eager never does."""
    seen: set[str] = set()
    unlike_eager: list[int] = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            seen.update(_digests(result))
            return result

    class Finder(GraphInterpreter):
        def after_op(self, index: int, node: torch.fx.Node) -> None:
            if not unlike_eager and not seen.issuperset(_digests(self.env[node])):
                unlike_eager.append(index)

    subject.run_eagerly(Recorder())
    subject.run_graphs_with(table.runner(Finder))
    return unlike_eager[0] if unlike_eager else None


def _digests(value: Any) -> list[str]:
    tensors = [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]
    return [
        digest([dense(each)]) for each in tensors if is_plain(each) and each.is_floating_point()
    ]
