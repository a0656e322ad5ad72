"""Runs every check on the calls of custom ops that a program makes."""

from collections.abc import Callable
from typing import Any

from gradiff_worker import imports
from gradiff_worker.custom_ops.backward_check import check_backward
from gradiff_worker.custom_ops.calls import Call, record_calls
from gradiff_worker.custom_ops.schema_checks import check_aliases, check_fake, check_writes
from gradiff_worker.wire import Message, text

# The later checks assume that the op passes the earlier ones.
_CHECKS = (check_writes, check_aliases, check_fake, check_backward)


def first_fault(run: Callable[[], Any]) -> Message | None:
    calls = record_calls(run, imports.op_names)
    return first_fault_in(calls, list(imports.declared("gradiff_inexact_backward")))


def first_fault_in(calls: list[Call], inexact: list[str]) -> Message | None:
    """`inexact` names the ops whose backward is not meant to be the true derivative."""
    for check in _CHECKS:
        for call in calls:
            if check is check_backward and call.op.name() in inexact:
                continue
            if message := check(call):
                return {"check": check.__name__, "op": call.op.name(), "message": text(message)}
    return None
