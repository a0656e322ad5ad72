"""Switches `inductor_triton` on and off. Other backends must not need Triton to be installed."""

import importlib
import sys

from gradiff_worker.wire import Message


def triton_version() -> str:
    """Empty unless Triton's interpreter, which also needs NumPy, can be imported."""
    try:
        importlib.import_module("triton.runtime.interpreter")
    except ImportError:
        return ""
    return str(importlib.import_module("triton").__version__)


def switch(wanted: Message | None) -> None:
    """`wanted` is a request's "interpreter": its options, or None for any other backend."""
    if wanted is not None:
        import triton_on_cpu

        triton_on_cpu.enable()
        triton_on_cpu.choose_block_sizes(wanted["block_sizes"])
    elif package := sys.modules.get("triton_on_cpu"):
        package.disable()


def reason_to_skip(error: BaseException) -> str:
    """Empty unless the interpreter is in use and the error is its own."""
    package = sys.modules.get("triton_on_cpu")
    return package.reason_to_skip(error) if package and package.is_enabled() else ""
