"""Runs a user's script, unmodified, under a recorder. A worker runs one and is then discarded."""

import contextlib
import functools
import os
import random
import resource
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
import torch.testing

from gradiff_worker import gpu, interpreter
from gradiff_worker.compiles import Compiles
from gradiff_worker.environment import apply_setting
from gradiff_worker.recorder import Recorder
from gradiff_worker.thrift import keep_freed_memory
from gradiff_worker.wire import Message, Wire, text


def run_script(wire: Wire, request: Message) -> Message:
    path = request["path"]
    try:
        code = compile(Path(path).read_bytes(), path, "exec")
    except (SyntaxError, ValueError) as error:
        place = f"{getattr(error, 'lineno', None) or 1}:{getattr(error, 'offset', None) or 1}"
        return {"syntax_error": text(f"{place}: {getattr(error, 'msg', error)}")}

    if request["side"] == "shadow":
        keep_freed_memory()
    compiles = Compiles()
    compiles.enabled = request["side"] == "compiled"
    compiles.backend = request["backend"]
    compiles.mode = request["mode"]
    interpreter.switch(request["interpreter"] if compiles.enabled else None)
    failed_comparisons: list[int] = []
    memory_before = _peak_memory()

    def summary() -> Message:
        return {
            **compiles.counts(),
            "backends": compiles.backends_named,
            "failed_comparisons": failed_comparisons,
            "uses_gpu": torch.cuda.is_initialized(),
            "memory_bytes": _peak_memory() - memory_before,
        }

    def stop(reason: str) -> None:
        # Raising would let the script catch it and go on.
        wire.send({"type": "done", "stopped": reason, **summary()})
        os._exit(0)

    recorder = Recorder(wire, request, compiles, stop)
    _prepare(request, compiles)
    _let_comparisons_fail(path, failed_comparisons)
    recorder.script_globals = _become_main(path, request["arguments"])
    failure: BaseException | None = None
    try:
        with recorder.shadow or contextlib.nullcontext():
            exec(code, recorder.script_globals)
        gpu.synchronize()
    except SystemExit as error:
        failure = error if error.code else None
    except BaseException as error:
        failure = error
    recorder.finish(failure)
    return summary()


def _prepare(request: Message, compiles: Compiles) -> None:
    """Gives every run the same random numbers, and the settings under test."""
    random.seed(0)
    torch.manual_seed(0)
    with contextlib.suppress(ImportError):
        import numpy

        numpy.random.seed(0)
    torch._inductor.config.fallback_random = True

    def apply_settings() -> None:
        for setting in request["settings"]:
            apply_setting(setting["name"], setting["value"])

    apply_settings()
    # Again at each call, since an experiment must win over what the script itself sets.
    handler = compiles.on_call

    def on_call(*call: Any) -> Any:
        apply_settings()
        return handler(*call)

    compiles.on_call = on_call


def _let_comparisons_fail(path: str, failed_lines: list[int]) -> None:
    """A script that stopped at its own comparison would leave the rest unchecked."""

    def lenient(compare: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(compare)
        def compare_and_go_on(*args: Any, **kwargs: Any) -> None:
            try:
                compare(*args, **kwargs)
            except AssertionError:
                lines = [
                    frame.lineno for frame in traceback.extract_stack() if frame.filename == path
                ]
                failed_lines.append((lines[-1] or 0) if lines else 0)

        return compare_and_go_on

    torch.testing.assert_close = lenient(torch.testing.assert_close)
    torch.testing.assert_allclose = lenient(torch.testing.assert_allclose)


def _become_main(path: str, arguments: list[str]) -> dict[str, Any]:
    """Sets up what `python SCRIPT ARGS` would, and returns the script's globals."""
    main = types.ModuleType("__main__")
    main.__file__ = path
    sys.modules["__main__"] = main
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    return vars(main)


def _peak_memory() -> int:
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return int(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + on_gpu)
