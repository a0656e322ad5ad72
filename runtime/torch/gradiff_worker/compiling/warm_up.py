"""Does the slow work of a first compile early, so that forked workers inherit the result."""

import contextlib
import importlib

import torch
import torch._dynamo

from gradiff_worker.backends import triton_interpreter
from gradiff_worker.backends.declines import declined_op
from gradiff_worker.settings import settings_applied
from gradiff_worker.wire import Message, text


def compile_once(request: Message) -> Message:
    """Compiles a small function to trigger PyTorch's imports and probes, and discards the code."""
    threads = torch.get_num_threads()
    # The warm-up uses one thread, because OpenMP's thread pool would not survive a fork.
    torch.set_num_threads(1)
    try:
        triton_interpreter.switch(request["interpreter"])
        # The warm-up runs no backward pass, because autograd refuses to run in the fork of a
        # process that has already run one.
        with settings_applied(request["settings"]):
            compiled = torch.compile(lambda x: (x @ x).sin(), backend=request["backend"])
            compiled(torch.ones(2, 2, device=request["device"])).cpu()
        import_compiler()
    except Exception as error:
        # A third party's backend need not support the ops above.
        return {} if declined_op(error) else {"error": text(f"{type(error).__name__}: {error}")}
    finally:
        triton_interpreter.switch(None)
        torch._dynamo.reset()
        torch.set_num_threads(threads)
    return {}


def import_compiler() -> None:
    # Importing these modules now spares each worker from doing so in its first backward pass. A
    # failed import is ignored, because a later PyTorch may have moved the module.
    for module in ("networkx", "torch._inductor.lowering", "torch._inductor.compile_fx"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
