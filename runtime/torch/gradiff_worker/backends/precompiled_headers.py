"""Keeps Inductor's precompiled C++ headers from one run of gradiff to the next."""

import contextlib
import importlib
import os
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

from gradiff_worker.cache_folder import cache_folder

# How many precompiled headers stay in the cache. Inductor builds one for each combination of
# PyTorch, C++ compiler and flags, and each takes up to 160 MB. A campaign uses about a dozen, and
# one with `--baseline` twice as many.
_MOST_HEADERS = 32
_LEAST_FREE_BYTES = 2 << 30
_LONGEST_BUILD_SECONDS = 300


def keep_headers_in_cache() -> None:
    """Makes Inductor keep its precompiled headers in the user's cache folder.

    If that folder cannot be used, the headers stay in TMPDIR, which gradiff clears, and each run
    builds them again.
    """
    with contextlib.suppress(ImportError, OSError, RuntimeError):
        folder = cache_folder() / "precompiled_headers"
        # Inductor puts the folder into command lines unquoted, so a path that needs quotes is
        # unusable.
        if shlex.quote(str(folder)) != str(folder):
            return
        folder.mkdir(parents=True, exist_ok=True)
        _remove_old_headers(folder)
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > _LEAST_FREE_BYTES:
            codecache: Any = importlib.import_module("torch._inductor.codecache")
            codecache._HEADER_DIR = str(folder)
            codecache._HEADER_LOCK_DIR = str(folder / "locks")


def _remove_old_headers(folder: Path) -> None:
    """Deletes all but the most recently used headers, and any header whose build was killed.

    A run that is still using a deleted header falls back on the header's source, which stays.
    """
    with contextlib.suppress(FileNotFoundError):
        headers = sorted(folder.rglob("*.[gp]ch"), key=lambda file: -file.stat().st_atime)
        for rank, file in enumerate(headers):
            if rank >= _MOST_HEADERS or _was_cut_short(file):
                file.unlink()


def _was_cut_short(header: Path) -> bool:
    """Whether this precompiled header is incomplete because its build was killed.

    Such a file must be deleted, because g++ ignores it and Inductor never rebuilds it.
    """
    if time.time() - header.stat().st_mtime < _LONGEST_BUILD_SECONDS:
        return False
    # The cache keeps the most recently accessed headers, so this read must not count as an access.
    with open(os.open(header, os.O_RDONLY | os.O_NOATIME), "rb") as file:
        return file.read(4) in (b"", b"gpcW")
