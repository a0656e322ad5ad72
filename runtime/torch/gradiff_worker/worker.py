"""A worker's main loop, which answers gradiff's requests and ends each reply with "done"."""

import faulthandler

import torch

from gradiff_worker import diagnosis, environment, private_names
from gradiff_worker.compiling import warm_up
from gradiff_worker.programs.runner import ProgramRunner
from gradiff_worker.scripts.run import ScriptRun
from gradiff_worker.wire import Wire


def serve(wire: Wire) -> None:
    faulthandler.enable(all_threads=False)
    # A forked process rebuilds PyTorch's thread pool on first use. Setting the size does that now,
    # before autograd's threads can race to do it.
    torch.set_num_threads(torch.get_num_threads())
    programs = None
    while request := wire.receive():
        match request["op"]:
            case "describe":
                result = environment.describe(request["thorough"])
            case "validate":
                result = environment.validate(request)
            case "warm":
                result = warm_up.compile_once(request)
            case "private_names":
                result = {"names": private_names.check()}
            case "script":
                ScriptRun(wire, request).run()
            case "logs":
                result = diagnosis.logs(request)
            case "bisect":
                result = diagnosis.bisect(wire, request)
            case _:
                programs = programs or ProgramRunner(wire, request["lines"])
                result = programs.run(request)
        wire.send({"type": "done", **result})
