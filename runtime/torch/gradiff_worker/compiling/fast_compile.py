"""Speeds up compiles by switching off work that cannot affect any result."""

import gc

import torch
import torch._dynamo.guards

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def skip_needless_work() -> None:
    # Dynamo benchmarks each graph's guards, which is slow because it flushes the CPU's caches. The
    # result is only logged, so the benchmark is skipped.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0
    # Garbage collection is made rare, because it frees little: most objects that a compile
    # allocates live until the compile ends.
    torch._dynamo.config.run_gc_after_compile = False
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 2, 4)
