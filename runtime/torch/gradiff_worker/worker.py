"""A worker's main loop, which answers gradiff's requests and ends each reply with "done"."""

import faulthandler

import torch

from gradiff_worker import diagnosis, environment, private_names
from gradiff_worker.compiling import line_coverage, warm_up
from gradiff_worker.inspection import options, source_lines
from gradiff_worker.programs.runner import ProgramRunner
from gradiff_worker.scripts.run import ScriptRun
from gradiff_worker.wire import Message, Wire


def serve(wire: Wire) -> None:
    faulthandler.enable(all_threads=False)
    # A forked process rebuilds PyTorch's thread pool on first use. Setting the size does that now,
    # before autograd's threads can race to do it.
    torch.set_num_threads(torch.get_num_threads())
    programs = None
    while request := wire.receive():
        # A campaign's launcher traces lines, which only the search's worker goes on with.
        if request.get("tracing") is None and programs is None:
            line_coverage.stop_if_started()
        match request["op"]:
            case "describe":
                result = environment.describe(request["thorough"])
            case "validate":
                result = environment.validate(request)
            case "warm":
                result = warm_up.compile_once(request)
            case "private_names":
                result = {"names": private_names.check()}
            case "inspect":
                result = _inspect(request["with_patterns"])
            case "source_lines":
                result = source_lines.list_lines(request["paths"])
            case "script":
                ScriptRun(wire, request).run()
            case "logs":
                result = diagnosis.logs(request)
            case "bisect":
                result = diagnosis.bisect(wire, request)
            case _:
                programs = programs or ProgramRunner(wire, request["tracing"])
                result = programs.run(request)
        wire.send({"type": "done", **result})


def _inspect(with_patterns: bool) -> Message:
    if not with_patterns:
        return {"settings": options.settings()}
    # This import loads Inductor, which takes seconds that other backends need not spend.
    from gradiff_worker.inspection.patterns import registered_patterns

    patterns = registered_patterns()
    return {"settings": options.settings(), "patterns": patterns, **options.optional_passes()}
