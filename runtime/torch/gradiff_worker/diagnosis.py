"""Runs a repro under PyTorch's own debugging tools. A worker does one and is then discarded."""

import os
import re
import sys
import tempfile

import torch

from gradiff_worker.programs.source import define, new_main
from gradiff_worker.wire import Message, Wire, text

_MOST_LOG_CHARACTERS = 400_000
# Level, time, process and source line. The frame's id and the log's name, which follow, are kept.
_LOG_PREFIX = re.compile(r"^[DIVWE]\d{4} [\d:.]+ \d+ \S+:\d+\] ", re.MULTILINE)
_OVERLOAD = re.compile(r"<OpOverload\(op='(.*?)', overload='(.*?)'\)>")
# The exit status of a repro that Triton's interpreter cannot run.
_CANNOT_RUN = 3


def logs(request: Message) -> Message:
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
    from torch._inductor.compiler_bisector import BACKENDS, CompilerBisector

    statuses = []

    def passes() -> bool:
        wire.send({"type": "progress"})
        statuses.append(_exit_status(request["repro"]))
        return statuses[-1] == 0

    # The backends below are already known to be right.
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
