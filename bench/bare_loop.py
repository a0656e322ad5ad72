"""Runs what `gradiff fuzz --record FILE` recorded, with nothing around it: bare_loop.py FILE.

Each run is made eagerly and compiled, in a warm process. Prints the seconds that took.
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
    """For each, its definitions and then the source of its runs."""
    programs: list[list[str]] = []
    for run in map(json.loads, record.read_text().splitlines()):
        if run["definitions"]:
            programs.append([run["definitions"]])
        programs[-1].append(run["run"])
    return programs


def run_until_error(programs: list[list[str]]) -> int:
    """Returns how many ran. A failed compile can leave state that fails all later ones at once."""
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
            # An exit status holds no more.
            os._exit(run_until_error(programs[:255]))
        del programs[: max(1, os.waitstatus_to_exitcode(os.wait()[1]))]
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
