"""Inductor's C++ compiler: whether it works, and where its precompiled headers are kept."""

import contextlib
import importlib
import uuid
from typing import Any

# The candidates for `cpp.cxx` that Inductor last looked through in this process.
_last_candidates: list[str | None] = []


def watch_compiler() -> None:
    """`torch.compile(options=...)` may choose a compiler, which no setting shows later."""
    with contextlib.suppress(AttributeError, ImportError):
        builder: Any = importlib.import_module("torch._inductor.cpp_builder")
        search = builder.cpp_compiler_search

        def noting_search(candidates: tuple[str | None, ...]) -> str:
            _last_candidates[:] = candidates
            return search(candidates)

        builder.cpp_compiler_search = noting_search


def why_broken() -> str:
    """Empty if the compiler that was used last can build and load code that is right."""
    candidates = tuple(_last_candidates)
    if not candidates:
        return ""
    config = importlib.import_module("torch._inductor.config")
    codecache = importlib.import_module("torch._inductor.codecache")
    # The comment keeps the result out of every cache.
    source = (
        "#include <torch/csrc/inductor/cpp_prefix.h>\n"
        f'extern "C" int answer() {{ return 1; }}  // {uuid.uuid4()}\n'
    )
    try:
        with config.patch({"cpp.cxx": candidates}):
            codecache.CppCodeCache.load(source).answer()
    except Exception as error:
        kind = type(error).__name__
        return f"the C++ compiler {candidates[-1]} cannot build a trivial function ({kind})"
    return ""
