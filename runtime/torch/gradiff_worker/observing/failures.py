"""Turns an exception into a message that says what failed, where, and in which way."""

import dis
import os
import traceback

import torch

from gradiff_worker.backends import triton_interpreter
from gradiff_worker.backends.exporting import NotExportedError
from gradiff_worker.wire import Message, text

# The CPU's allocator, CUDA, cuBLAS and cuDNN report a lack of memory with one of these phrases, in
# a plain RuntimeError.
_NO_MEMORY = ("can't allocate memory", "out of memory", "_STATUS_ALLOC_FAILED", "ALLOCATION_FAILED")
# Only an exception that quotes a whole generated file comes near this limit.
_MOST_CHARACTERS = 1_000_000


def describe_failure(error: BaseException, user_file: str) -> Message:
    """Returns a message that gives an exception's type, text and origin.

    Its "line" field is the innermost line of `user_file` in the traceback, or 0 if there is none.
    """
    if reason := triton_interpreter.reason_to_skip(error):
        return {"unsupported": text(reason.partition("\n")[0])}
    # Dynamo wraps a backend's exception in its own, and only the inner exception names the cause.
    cause = getattr(error, "inner_exception", None) or error
    # A TorchRuntimeError reads alike for every op that fails on fake tensors, so the original
    # exception is reported instead.
    if isinstance(cause, torch._dynamo.exc.TorchRuntimeError):
        while cause.__context__:
            cause = cause.__context__
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == user_file]
    innermost = (traceback.extract_tb(cause.__traceback__) or frames or traceback.extract_stack())[
        -1
    ]
    declined = (
        NotExportedError,
        torch._dynamo.exc.Unsupported,
        torch._dynamo.exc.UserError,
        torch._dynamo.exc.FailOnRecompileLimitHit,
    )
    return {
        "type": type(cause).__name__,
        # Dynamo appends an excerpt of the user's code to an error's text. It is cut off, because
        # for an assertion without a message the excerpt would be taken for the message.
        "message": text(cause, _MOST_CHARACTERS).partition("\nfrom user code:")[0],
        "traceback": text(_traceback_of(cause), _MOST_CHARACTERS),
        "line": lines[-1] if lines else 0,
        "function": text(f"{os.path.basename(innermost.filename)}:{innermost.name}"),
        "declined": isinstance(error, declined) or _has_no_allowed_kernel(cause),
        "own_check": _is_own_check(error),
        "no_memory": isinstance(cause, MemoryError | torch.OutOfMemoryError)
        or any(phrase in str(cause) for phrase in _NO_MEMORY),
    }


def _traceback_of(error: BaseException) -> str:
    printed = traceback.TracebackException.from_exception(error)
    printed.stack[:] = [frame for frame in printed.stack if "gradiff_worker" not in frame.filename]
    return "".join(printed.format())


def _has_no_allowed_kernel(error: BaseException) -> bool:
    """Whether the settings forbid ATen's matrix product, and no template of Inductor's fits."""
    if "NoValidChoicesError" not in str(error):
        return False
    return "ATEN" not in torch._inductor.config.max_autotune_gemm_backends


def _is_own_check(error: BaseException) -> bool:
    """Whether the user's code stopped on purpose, by an exit, a `raise` or a failed comparison."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or isinstance(error, SystemExit):
        return True
    module = str(trace.tb_frame.f_globals.get("__name__"))
    in_pytorch = module.startswith("torch") and not module.startswith("torch.testing")
    raised = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
    return raised and not in_pytorch
