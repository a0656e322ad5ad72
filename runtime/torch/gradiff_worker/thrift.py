"""Spares a worker costs that have no bearing on any result."""

import contextlib
import ctypes
import gc

import torch
import torch._dynamo.guards

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def keep_freed_memory() -> None:
    """glibc would hand it back, and map fresh pages for the next temporary."""
    trim_threshold, mmap_max = -1, -4
    with contextlib.suppress(AttributeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 1 << 30)


def trim_compiles() -> None:
    # Dynamo flushes the processor's caches to time each graph's guards, only to log the figure.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0
    # Most of what a compile allocates lives until its end, so collecting within it frees little.
    torch._dynamo.config.run_gc_after_compile = False
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 2, 4)
