"""Runs what `gradiff fuzz --record FILE` recorded, with nothing around it: bare_loop.py FILE.

Each run is made eagerly and compiled, in one warm process. Prints the seconds that took.
"""

import contextlib
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.compile(torch.sin, backend="aot_eager")(
        torch.ones(2, requires_grad=True)
    ).sum().backward()
    configs = [torch._dynamo.config, torch._functorch.config, torch._inductor.config]
    pristine = [config.get_config_copy() for config in configs]
    program: dict[str, Any] = {}
    start = time.perf_counter()
    for line in Path(sys.argv[1]).read_text().splitlines():
        run = json.loads(line)
        if run["definitions"]:
            torch._dynamo.reset()
            for config, settings in zip(configs, pristine, strict=True):
                config.load_config(settings)
            program = {"__name__": "__main__"}
            exec(run["definitions"], program)
        exec(run["run"], program)
        for stance in ("force_eager", "default"):
            with contextlib.suppress(Exception), torch.compiler.set_stance(stance):
                program["run"]()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
