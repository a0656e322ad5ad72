"""A worker's main loop, which answers gradiff's requests and ends each reply with "done"."""

import faulthandler

import torch

from gradiff_worker import compiler_logs, environment, imports, private_names
from gradiff_worker.compiling import line_coverage, warm_up
from gradiff_worker.custom_ops import samples
from gradiff_worker.inspection import options, source_lines
from gradiff_worker.programs.runner import ProgramRunner
from gradiff_worker.samples import opinfo
from gradiff_worker.scripts.run import ScriptRun
from gradiff_worker.wire import Message, Wire, text


def serve(wire: Wire, users_imports: list[Message]) -> None:
    faulthandler.enable(all_threads=False)
    # A forked process rebuilds PyTorch's thread pool on first use. Setting the size does that now,
    # before autograd's threads can race to do it.
    torch.set_num_threads(torch.get_num_threads())
    # The launcher never imports the user's code, which may start CUDA or run a backward pass.
    imports.load(users_imports)
    programs = None
    while request := wire.receive():
        # A campaign's launcher traces lines, which only the search's worker goes on with.
        if request.get("tracing") is None and programs is None:
            line_coverage.stop_if_started()
        match request["op"]:
            case "describe":
                result = environment.describe(request["thorough"])
            case "try_imports":
                error = text(imports.why_not_loadable(request["imports"]), 20_000)
                result = {"error": error, "ops": imports.op_names, **environment.describe(False)}
            case "custom_op":
                result = samples.describe(request["name"], request["device"])
            case "opinfo":
                result = opinfo.send_ops(wire, request)
            case "find_backend":
                result = environment.find_backend(request["backend"])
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
            case "count_lines":
                result = source_lines.count_lines()
            case "script":
                ScriptRun(wire, request).run()
            case "logs":
                result = compiler_logs.logs(request)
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
