"""Tunes glibc's allocator for the many large temporaries of the float64 runs."""

import contextlib
import ctypes


def keep_freed_memory() -> None:
    """Stops glibc from giving freed memory back and then mapping new pages for each tensor."""
    trim_threshold, mmap_max = -1, -4
    with contextlib.suppress(AttributeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 1 << 30)
