"""Runs a repro with PyTorch's logging turned on. A worker does this once and is discarded."""

import contextlib
import os
import re
import sys
import tempfile

import torch

from gradiff_worker.backends.quick_build import QuickBuild
from gradiff_worker.programs.source import define, new_main
from gradiff_worker.wire import Message, text

_MOST_LOG_CHARACTERS = 400_000
# Matches the start of a line in PyTorch's log: the level, time, process id and source location.
# gradiff strips this prefix from the logs that it saves.
_LOG_PREFIX = re.compile(r"^[DIVWE]\d{4} [\d:.]+ \d+ \S+:\d+\] ", re.MULTILINE)


def logs(request: Message) -> Message:
    """Runs the repro and replies with the graphs, graph breaks and recompiles that PyTorch logs."""
    torch.set_num_threads(1)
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
        with contextlib.suppress(Exception, SystemExit):
            define(request["repro"], "repro.py", new_main())
        sys.stderr.flush()
        captured.seek(0)
        output = captured.read().decode(errors="replace")
    return {"text": text(_LOG_PREFIX.sub("", output), _MOST_LOG_CHARACTERS)}
