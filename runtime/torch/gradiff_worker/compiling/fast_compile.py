"""Spares a worker costs that have no bearing on any result."""

import gc

import torch
import torch._dynamo.guards

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def skip_needless_work() -> None:
    # Dynamo flushes the processor's caches to time each graph's guards, only to log the figure.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0
    # Most of what a compile allocates lives until its end, so collecting within it frees little.
    torch._dynamo.config.run_gc_after_compile = False
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 2, 4)
