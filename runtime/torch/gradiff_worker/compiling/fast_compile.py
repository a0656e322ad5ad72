"""Speeds up compiles by switching off work that cannot affect any result."""

import gc

import torch
import torch._dynamo.guards

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def skip_needless_work() -> None:
    # Dynamo flushes the CPU's caches to time each graph's guards, and only logs the time.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0
    # Most objects that a compile allocates live until it ends, so garbage collection frees little.
    torch._dynamo.config.run_gc_after_compile = False
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 2, 4)
