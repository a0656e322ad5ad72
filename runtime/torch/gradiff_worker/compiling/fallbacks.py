"""Explains why a call to a compiled function fell back to eager and ran no compiled graph."""

import logging
import os

import torch
import torch._dynamo.utils


class FallbackReasons:
    """Works out why Dynamo ran a function eagerly instead of compiling it.

    It watches Dynamo's log, which is the only place that reports a suppressed compile error or that
    the recompile limit was reached.
    """

    def __init__(self) -> None:
        self.hit_recompile_limit = False
        self._suppressed_error = ""
        logging.getLogger("torch._dynamo.convert_frame").addFilter(self._read)

    def close(self) -> None:
        logging.getLogger("torch._dynamo.convert_frame").removeFilter(self._read)

    def reason(self) -> str:
        for variable in ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"):
            if os.environ.get(variable) == "1":
                return f"{variable}=1 is set"
        if torch._dynamo.config.disable:
            return "torch._dynamo.config.disable is set"
        if (stance := torch._dynamo.eval_frame._stance.stance) != "default":
            return f'torch.compiler.set_stance("{stance}") is in effect'
        if self.hit_recompile_limit:
            return "Dynamo reached its recompile limit, torch._dynamo.config.recompile_limit"
        if self._suppressed_error:
            return f"compiling failed and suppress_errors hid it: {self._suppressed_error}"
        if torch._C._len_torch_dispatch_stack():
            return "Dynamo compiles nothing while a TorchDispatchMode is active"
        counters = torch._dynamo.utils.counters
        if unsupported := [*counters["graph_break"], *counters["unimplemented"]]:
            lines = [line.strip() for line in unsupported[-1].splitlines()]
            detail = [line.partition(": ")[2] for line in lines if line.startswith("Explanation: ")]
            return f"Dynamo could not trace it: {'. '.join(lines[:1] + detail[:1]).rstrip('.')}"
        return "Dynamo found no tensor operation in it, or never traces that kind of function"

    def _read(self, record: logging.LogRecord) -> bool:
        self.hit_recompile_limit |= "hit config." in str(record.msg)
        if "WON'T CONVERT" in str(record.msg):
            lines = record.getMessage().splitlines()
            errors = [
                line for line in lines if line.partition(":")[0].endswith(("Error", "Failed"))
            ]
            self._suppressed_error = (errors or lines)[-1]
        return True
