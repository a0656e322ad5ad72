"""Tells a fault in a kernel from a failure of the interpreter."""

import os
import traceback

# Without a GPU these can only fail, so an error from them says nothing about Inductor.
_NEEDS_A_GPU = ("/torch/cuda/", "/triton/runtime/driver.py", "/triton/backends/")


class Unsupported(Exception):
    """The interpreter could not run a kernel. It is no RuntimeError, which programs may catch."""


class KernelError(RuntimeError):
    """The kernel would fail on a GPU too."""


def reason_to_skip(error: BaseException) -> str:
    """Empty unless the error comes from running without a GPU."""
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
