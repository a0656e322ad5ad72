"""Logs the compiler lines that any Python process reaches, whichever fuzzer it belongs to.

With this folder on PYTHONPATH, each process appends to a file in $COMPILER_LINES. This counter
shares no code with gradiff's own feedback, so it can compare gradiff fairly with another fuzzer.
Lines that only an import runs do not count.
"""

import inspect
import os
import re
import sys
import types
from typing import Any

IN_COMPILER = re.compile(r"/torch/((?:_dynamo|_functorch|_inductor|_decomp|amp)/.*)")


def start(folder: str, monitoring: Any) -> None:
    log = os.open(os.path.join(folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    is_function = inspect.CO_OPTIMIZED

    def reached(code: types.CodeType, line: int) -> Any:
        if code.co_flags & is_function and (place := IN_COMPILER.search(code.co_filename)):
            os.write(log, f"{place[1]}:{line}\n".encode())
        return monitoring.DISABLE

    monitoring.use_tool_id(monitoring.COVERAGE_ID, "compiler lines")
    monitoring.register_callback(monitoring.COVERAGE_ID, monitoring.events.LINE, reached)
    monitoring.set_events(monitoring.COVERAGE_ID, monitoring.events.LINE)


if "COMPILER_LINES" in os.environ:
    start(os.environ["COMPILER_LINES"], vars(sys)["monitoring"])
