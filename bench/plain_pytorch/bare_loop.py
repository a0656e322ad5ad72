"""Times the programs that `gradiff fuzz --record FILE` recorded, in plain PyTorch without gradiff.

Usage: bare_loop.py FILE. Each recorded run is made eagerly and compiled, in a process that has
already compiled once. The script prints the total seconds.
"""

import gc
import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch


def read_programs(record: Path) -> list[list[str]]:
    """Reads a file from `gradiff fuzz --record`, and returns a list of sources for each program.

    The first source in a list defines the program's functions, and each later one runs them once.
    """
    programs: list[list[str]] = []
    for run in map(json.loads, record.read_text().splitlines()):
        if run["definitions"]:
            programs.append([run["definitions"]])
        programs[-1].append(run["run"])
    return programs


def run_until_error(programs: list[list[str]]) -> int:
    """Runs programs up to the first that raises, and returns how many ran.

    A failed compile can leave state that fails all later compiles, so the rest need a new process.
    """
    configs = [torch._dynamo.config, torch._functorch.config, torch._inductor.config]
    pristine = [config.get_config_copy() for config in configs]
    for count, (definitions, *runs) in enumerate(programs, 1):
        torch._dynamo.reset()
        for config, settings in zip(configs, pristine, strict=True):
            config.load_config(settings)
        program: dict[str, Any] = {"__name__": "__main__"}
        exec(definitions, program)
        try:
            for run in runs:
                exec(run, program)
                for stance in ("force_eager", "default"):
                    with torch.compiler.set_stance(stance):
                        program["run"]()
        except Exception:
            return count
    return len(programs)


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.compile(torch.sin, backend="aot_eager")(torch.ones(2))
    gc.freeze()
    programs = read_programs(Path(sys.argv[1]))
    start = time.perf_counter()
    while programs:
        if os.fork() == 0:
            # The child process reports how many programs it ran through its exit status, which
            # cannot exceed 255. So it is given at most 255 programs.
            os._exit(run_until_error(programs[:255]))
        del programs[: max(1, os.waitstatus_to_exitcode(os.wait()[1]))]
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
