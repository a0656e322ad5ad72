"""Tests whether the C++ compiler that Inductor uses works at all."""

import contextlib
import importlib
import uuid
from typing import Any

# The value of the setting `cpp.cxx` when Inductor last searched for a compiler in this process.
_last_candidates: list[str | None] = []
# The values of that setting with which a trivial function has been built in this process. The test
# takes seconds, and the reduction of a compile error would repeat it for every candidate.
_working: set[tuple[str | None, ...]] = set()


def watch_compiler() -> None:
    """Patches Inductor to record which C++ compilers it tries, so that `why_broken` can test them.

    Inductor's settings cannot be read for this later, because `torch.compile(options=...)` may
    choose a compiler for just one compile.
    """
    with contextlib.suppress(AttributeError, ImportError):
        builder: Any = importlib.import_module("torch._inductor.cpp_builder")
        search = builder.cpp_compiler_search

        def noting_search(candidates: tuple[str | None, ...]) -> str:
            _last_candidates[:] = candidates
            return search(candidates)

        builder.cpp_compiler_search = noting_search


def why_broken() -> str:
    """Returns why the compiler used last cannot build a trivial function, or "" if it can."""
    candidates = tuple(_last_candidates)
    if not candidates or candidates in _working:
        return ""
    config = importlib.import_module("torch._inductor.config")
    codecache = importlib.import_module("torch._inductor.codecache")
    # The random C++ comment makes the source unique, so that no cache can supply the result.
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
    _working.add(candidates)
    return ""
