"""Switches the `inductor_triton` backend on and off.

The package `triton_on_cpu` is imported only on request, so that other backends work without Triton.
"""

import importlib
import sys

from gradiff_worker.wire import Message


def triton_version() -> str:
    """Returns Triton's version, or "" if its interpreter, which needs NumPy, cannot be imported."""
    try:
        importlib.import_module("triton.runtime.interpreter")
    except ImportError:
        return ""
    return str(importlib.import_module("triton").__version__)


def switch(wanted: Message | None) -> None:
    """Makes Inductor's Triton kernels run in Triton's interpreter, or stops that if given None.

    `wanted` holds gradiff's options for the interpreter, which say how to choose block sizes.
    """
    if wanted is not None:
        import triton_on_cpu

        triton_on_cpu.enable()
        triton_on_cpu.choose_block_sizes(wanted["block_sizes"])
    elif package := sys.modules.get("triton_on_cpu"):
        package.disable()


def reason_to_skip(error: BaseException) -> str:
    """Returns why the interpreter could not run a program, or "" if `error` has another cause."""
    package = sys.modules.get("triton_on_cpu")
    return package.reason_to_skip(error) if package and package.is_enabled() else ""
