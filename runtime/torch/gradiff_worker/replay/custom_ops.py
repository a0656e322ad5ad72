"""Checks the user's own custom ops on the arguments that a captured call gives them."""

import inspect
from typing import Any

import torch

from gradiff_worker.custom_ops.calls import record_calls, tensors_of
from gradiff_worker.custom_ops.faults import first_fault_in
from gradiff_worker.replay.compiled_call import CompiledCall
from gradiff_worker.replay.places import Frame
from gradiff_worker.scripts import user_code
from gradiff_worker.wire import Message, text

# Each check repeats a call many times, so an op is checked on this many kinds of argument at most.
_MOST_CALLS_OF_AN_OP = 4


def users_ops(names: set[str]) -> list[str]:
    """Picks the ops whose fake kernel or definition is in the user's own code."""
    files = {str(vars(module).get("__file__")) for module in user_code.modules().values()}
    return [
        name
        for name in sorted(names)
        if any(frame and frame.file in files for frame in (_forward_of(name), _fake_of(name)))
    ]


def find_fault(subject: CompiledCall, names: list[str]) -> Message | None:
    """Returns the first fault, with the part of the op that has it and where that is defined."""
    call = subject.call

    def run() -> None:
        with torch.compiler.set_stance("force_eager"), call.modes.applied():
            call.model(*args, **kwargs)

    call.state.restore()
    args, kwargs = call.fresh_arguments()
    kinds: dict[str, dict[str, Any]] = {name: {} for name in names}
    for each in record_calls(run, names):
        types = [(t.dtype, t.shape, t.stride()) for t in tensors_of(each.arguments)]
        if len(kinds[each.op.name()]) < _MOST_CALLS_OF_AN_OP:
            kinds[each.op.name()].setdefault(str(types), each)
    inexact = [
        name
        for module in user_code.modules().values()
        for name in vars(module).get("gradiff_inexact_backward", ())
    ]
    fault = first_fault_in([each for kind in kinds.values() for each in kind.values()], inexact)
    if fault is None:
        return None
    name = fault["op"]
    part, frame = {
        "check_fake": ("fake kernel", _fake_of(name)),
        "check_backward": ("backward", _backward_of(name)),
    }.get(fault["check"], ("definition", _forward_of(name)))
    frame = frame or _forward_of(name) or _fake_of(name)
    assert frame is not None
    return fault | {"part": part, "file": text(frame.file), "line": frame.line}


def _definition(name: str) -> Any:
    return torch._library.custom_ops.OPDEFS.get(name)


def _forward_of(name: str) -> Frame | None:
    return _where_defined(getattr(_definition(name), "_init_fn", None))


def _backward_of(name: str) -> Frame | None:
    return _where_defined(getattr(_definition(name), "_backward_fn", None))


def _fake_of(name: str) -> Frame | None:
    if definition := _definition(name):
        return _where_defined(definition._abstract_fn)
    kernel = torch._library.simple_registry.singleton.find(name).fake_impl.kernel
    file, _, line = kernel.source.rpartition(":") if kernel else ("", "", "")
    return Frame(file, int(line), "") if line.isdigit() else None


def _where_defined(function: Any) -> Frame | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Frame(code.co_filename, code.co_firstlineno, code.co_name) if code else None
