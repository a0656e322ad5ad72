"""Keeps Inductor's precompiled C++ headers from one run of gradiff to the next."""

import contextlib
import importlib
import os
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

# There is one header for each PyTorch, compiler and set of flags, and each takes over 100 MB.
_MOST_HEADERS = 6
_LEAST_FREE_BYTES = 2 << 30
_LONGEST_BUILD_SECONDS = 300


def keep_headers_in_cache() -> None:
    """Moves precompiled headers from TMPDIR, which each run clears, to the user's cache folder.

    Where that folder cannot be used they stay in TMPDIR, and each run builds them again.
    """
    with contextlib.suppress(ImportError, OSError, RuntimeError):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = cache.absolute() / "gradiff" / "precompiled_headers"
        # Inductor puts the path into command lines without quoting it.
        if shlex.quote(str(folder)) != str(folder):
            return
        folder.mkdir(parents=True, exist_ok=True)
        _remove_old_headers(folder)
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > _LEAST_FREE_BYTES:
            codecache: Any = importlib.import_module("torch._inductor.codecache")
            codecache._HEADER_DIR = str(folder)
            codecache._HEADER_LOCK_DIR = str(folder / "locks")


def _remove_old_headers(folder: Path) -> None:
    """Another run that is using one goes on with the header's source, which is left in place."""
    with contextlib.suppress(FileNotFoundError):
        headers = sorted(folder.rglob("*.[gp]ch"), key=lambda file: -file.stat().st_atime)
        for rank, file in enumerate(headers):
            if rank >= _MOST_HEADERS or _was_cut_short(file):
                file.unlink()


def _was_cut_short(header: Path) -> bool:
    """g++ ignores the header that a killed build left, and Inductor would never build it again."""
    if time.time() - header.stat().st_mtime < _LONGEST_BUILD_SECONDS:
        return False
    # Reading it must not count as a use.
    with open(os.open(header, os.O_RDONLY | os.O_NOATIME), "rb") as file:
        return file.read(4) in (b"", b"gpcW")
