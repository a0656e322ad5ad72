"""Replays a call in the user's own process for the Python API, and then restores its state."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config

from gradiff_worker.backends.records import INDUCTOR_TRITON, TORCH_DEFAULT
from gradiff_worker.replay.call import Backward, CapturedCall
from gradiff_worker.replay.compiled_call import CompiledCall, Compiler
from gradiff_worker.replay.graphs.capture import GraphWatcher
from gradiff_worker.replay.modes import Modes
from gradiff_worker.replay.places import ModuleNames
from gradiff_worker.replay.server import ReplayServer
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps.variables import Variables
from gradiff_worker.wire import Wire, text

# Inductor then draws the same random numbers as eager.
_SETTINGS = [{"name": "torch._inductor.config.fallback_random", "value": "True"}]


@contextlib.contextmanager
def prepared_call(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: dict[str, Any],
    with_backward: bool,
) -> Iterator[CompiledCall]:
    """Captures the call. When the context ends, the state from before the call is back."""
    if isinstance(function, torch._dynamo.eval_frame.OptimizedModule):
        raise TypeError("this module is compiled already; pass its `_orig_mod`, and the backend")
    if hasattr(function, "get_compiler_config"):
        raise TypeError(
            "this function is compiled already; pass its `__wrapped__`, and the backend"
        )
    if options["backend"] == INDUCTOR_TRITON.name:
        raise ValueError(f"only the gradiff command has the backend {INDUCTOR_TRITON.name}")
    # This raises PyTorch's own error for an unknown backend, mode or option.
    torch.compile(_nothing, **options)
    variables = _callers_variables()
    call = CapturedCall(function, args, kwargs, variables)
    if any(map(torch.nn.parameter.is_lazy, call.state.objects.values())):
        raise ValueError("a lazy module has no weights yet; call it once before you check it")
    if with_backward:
        call.backward = Backward(Modes.current().without_autocast(), None)
    watcher = GraphWatcher(torch.compile)
    names = ModuleNames(function, list(call.state.objects.values()), variables)
    try:
        with watcher.installed():
            yield CompiledCall(call, Compiler(options, {}, _SETTINGS), watcher, names)
    finally:
        call.state.restore()
        torch._dynamo.reset()


def serve(call: CompiledCall, descriptor: int) -> None:
    """Answers the gradiff binary's requests until it closes the socket."""
    with contextlib.closing(Wire(descriptor)) as wire, contextlib.suppress(ConnectionError):
        server = ReplayServer(wire)
        backend = call.compiler.options["backend"] or TORCH_DEFAULT.name
        tensors = [each for each in call.call.state.objects.values() if torch.is_tensor(each)]
        wire.send(
            {
                "call": server.add(call),
                "backend": text(backend) if isinstance(backend, str) else "your own backend",
                "uses_gpu": any(each.is_cuda for each in tensors),
                "torch": torch.__version__,
                "identifiers": sorted(user_code.names_in(call.call.state.objects.values())),
            }
        )
        while request := wire.receive():
            wire.send({"type": "done", **server.answer(request)})


def _callers_variables() -> Variables:
    """Returns the variables of the code that called the API, by which it knows its tensors."""
    frame = sys._getframe(1)
    ours = ("gradiff", "gradiff_worker", "contextlib")
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ours:
        frame = frame.f_back
    # A notebook has names such as `_` and `_3` for earlier results, and pytest has `@py_assert1`.
    return [item for item in frame.f_locals.items() if item[0][:1].isalpha()]


def _nothing() -> None:
    pass
