"""Runs a repro under PyTorch's own debugging tools. A worker does this once and is discarded."""

import os
import re
import sys
import tempfile

import torch

from gradiff_worker.backends.quick_build import QuickBuild
from gradiff_worker.programs.source import define, new_main
from gradiff_worker.wire import Message, Wire, text

_MOST_LOG_CHARACTERS = 400_000
# Matches the start of a line in PyTorch's log: the level, time, process id and source location.
# gradiff strips this prefix from the logs that it saves.
_LOG_PREFIX = re.compile(r"^[DIVWE]\d{4} [\d:.]+ \d+ \S+:\d+\] ", re.MULTILINE)
_OVERLOAD = re.compile(r"<OpOverload\(op='(.*?)', overload='(.*?)'\)>")
# A repro exits with this status when Triton's interpreter cannot run it.
_CANNOT_RUN = 3


def logs(request: Message) -> Message:
    """Runs the repro and replies with the graphs, graph breaks and recompiles that PyTorch logs."""
    QuickBuild().enabled = request["quick_build"]
    torch._logging.set_logs(
        aot_graphs=True,
        graph_code=True,
        graph_breaks=True,
        recompiles=True,
        compiled_autograd_verbose=True,
    )
    with tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        _exit_status(request["repro"])
        sys.stderr.flush()
        captured.seek(0)
        output = captured.read().decode(errors="replace")
    return {"text": text(_LOG_PREFIX.sub("", output), _MOST_LOG_CHARACTERS)}


def bisect(wire: Wire, request: Message) -> Message:
    """Asks PyTorch's `CompilerBisector` which part of the backend makes the repro fail."""
    from torch._inductor.compiler_bisector import BACKENDS, CompilerBisector

    QuickBuild().enabled = request["quick_build"]
    statuses = []

    def passes() -> bool:
        wire.send({"type": "progress"})
        statuses.append(_exit_status(request["repro"]))
        return statuses[-1] == 0

    # gradiff has already found the simpler backends to be right, so the bisector skips them.
    for backend in set(BACKENDS) - {request["backend"]}:
        del BACKENDS[backend]
    tempfile.tempdir = os.path.dirname(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    result = CompilerBisector.do_bisect(passes)
    if result is None or result.subsystem is None or _CANNOT_RUN in statuses:
        return {}
    parts = dict.fromkeys(filter(None, [result.subsystem, result.debug_info]))
    return {"text": text(_OVERLOAD.sub(r"\1.\2", ": ".join(parts)), 300)}


def _exit_status(repro: str) -> int:
    torch.set_num_threads(1)
    torch._dynamo.reset()
    try:
        define(repro, "repro.py", new_main())
    except SystemExit as end:
        return int(end.code or 0)
    except Exception:
        return 1
    return 0
