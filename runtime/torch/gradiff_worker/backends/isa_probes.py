"""Remembers, from one run of gradiff to the next, which vector instructions a compiler can build.

Inductor finds that out by building a program for each instruction set, which takes over ten seconds
in the empty cache that every run starts with.
"""

import contextlib
import hashlib
import importlib
import os
import platform
from typing import Any

import torch

from gradiff_worker.cache_folder import cache_folder


def remember_probes() -> None:
    with contextlib.suppress(AttributeError, ImportError, RuntimeError):
        folder = cache_folder() / "isa_probes"
        module: Any = importlib.import_module("torch._inductor.cpu_vec_isa")
        check_build = module.VecISA.check_build
        fingerprint = module._get_isa_dry_compile_fingerprint

        def check_unless_known(isa: Any, code: str) -> bool:
            key = (platform.node(), torch.__file__, fingerprint(isa.build_arch_flags()), code)
            mark = folder / hashlib.sha256(repr(key).encode()).hexdigest()
            if os.path.exists(mark):
                return True
            # A failure is not remembered, since it may be a full disk or a timeout.
            if not check_build(isa, code):
                return False
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                mark.touch()
            return True

        module.VecISA.check_build = check_unless_known
