"""Distinguishes a bug in a generated kernel from a limit of Triton's interpreter."""

import os
import traceback

# Code under these paths always fails without a GPU, so an error there says nothing about Inductor.
_NEEDS_A_GPU = ("/torch/cuda/", "/triton/runtime/driver.py", "/triton/backends/")


class Unsupported(Exception):
    """The interpreter could not run a kernel.

    This is not a RuntimeError, because the program under test may catch those.
    """


class KernelError(RuntimeError):
    """A generated kernel has an error that would make it fail on a real GPU too."""


def reason_to_skip(error: BaseException) -> str:
    """Returns why `error` comes from running without a GPU, or "" if it may be a real bug."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = getattr(link, "inner_exception", None) or link.__cause__ or link.__context__
    for link in chain:
        if isinstance(link, KernelError):
            return ""
        if isinstance(link, Unsupported):
            return str(link)
        frames = traceback.extract_tb(link.__traceback__)
        place = frames[-1].filename if frames else ""
        if place.startswith(os.path.dirname(__file__)) or any(p in place for p in _NEEDS_A_GPU):
            return f"compiling it needs a real GPU: {type(link).__name__}: {link}"
    return ""
