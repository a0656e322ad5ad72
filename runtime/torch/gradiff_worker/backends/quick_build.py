"""Builds all of a graph's C++ kernels in one call of the compiler, instead of one call for each.

Inductor gets a placeholder for each kernel, and the first kernel to be called has all that are
waiting built. Nobody uses PyTorch in this way, so a divergence counts only once Inductor's own
build shows it.
"""

import contextlib
import ctypes
import dataclasses
import re
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gradiff_worker.backends.quick_compiler import QuickCompiler, compilers_to_try

_INCLUDE = re.compile(r"^[ \t]*#include.*$", re.MULTILINE)
_ENTRY = re.compile(r'extern "C"(?=[^;{(]*\bkernel\s*\()')
_SCALAR_TYPES = {"int64_t": ctypes.c_int64, "uintptr_t": ctypes.c_size_t, "float": ctypes.c_float}

# ctypes cannot catch a C++ exception, such as the one for an index that is out of range, so each
# kernel is called through a function that returns the exception's message.
_UNIT = """
namespace unit{number} {{
{source}
extern "C" const char* run{number}({parameters}) {{
  static std::string message;
  try {{
    kernel({arguments});
    return nullptr;
  }} catch (const std::exception& error) {{
    return (message = error.what()).c_str();
  }}
}}
}}
"""


@dataclasses.dataclass
class _Kernel:
    types: list[str]
    source: str
    compilers: list[QuickCompiler]
    function: Callable[..., None] | None = None


class QuickBuild:
    """Replaces Inductor's way of building kernels for as long as `enabled` is set."""

    def __init__(self) -> None:
        from torch._inductor.async_compile import AsyncCompile

        self.enabled = False
        # A reduction compiles the same kernels again and again, so all are kept.
        self._kernels: dict[tuple[str, QuickCompiler], _Kernel] = {}
        self._waiting: list[_Kernel] = []
        build_as_usual = AsyncCompile.cpp_pybinding

        def cpp_pybinding(compiler: Any, types: list[str], source: str) -> Any:
            if self.enabled:
                return self._placeholder(types, source)
            return build_as_usual(compiler, types, source)

        AsyncCompile.cpp_pybinding = cpp_pybinding
        self._uninstall: Callable[[], None] = lambda: setattr(
            AsyncCompile, "cpp_pybinding", build_as_usual
        )

    @contextlib.contextmanager
    def for_a_while(self) -> Iterator[None]:
        """Enables the quick build inside the context, and removes it from PyTorch afterwards."""
        self.enabled = True
        try:
            yield
        finally:
            self._uninstall()

    def forget_waiting(self) -> None:
        """Keeps kernels that an earlier program never called out of the next build."""
        self._waiting.clear()

    def _placeholder(self, types: list[str], source: str) -> Callable[..., None]:
        compilers = compilers_to_try(needs_openmp="#pragma omp parallel" in source)
        kernel = self._kernels.setdefault((source, compilers[0]), _Kernel(types, source, compilers))
        if kernel.function is None and kernel not in self._waiting:
            self._waiting.append(kernel)

        def call(*arguments: Any) -> None:
            (kernel.function or self._build_waiting(kernel))(*arguments)

        return call

    def _build_waiting(self, needed: _Kernel) -> Callable[..., None]:
        from torch._inductor.codecache import CppPythonBindingsCodeCache

        batch = [needed, *(each for each in self._waiting if each is not needed)]
        self._waiting.clear()
        for compiler in min((each.compilers for each in batch), key=len):
            with contextlib.suppress(subprocess.CalledProcessError, OSError):
                library = compiler.load(_one_file(batch))
                for number, kernel in enumerate(batch):
                    kernel.function = _bind(library[f"run{number}"], kernel.types)
                break
        # If no quick build worked, Inductor's own build either works or raises the usual error.
        if needed.function is None:
            needed.function = CppPythonBindingsCodeCache.load_pybinding(needed.types, needed.source)
        return needed.function


def _one_file(kernels: list[_Kernel]) -> str:
    includes = dict.fromkeys(line for each in kernels for line in _INCLUDE.findall(each.source))
    units = (
        _UNIT.format(
            number=number,
            source=_ENTRY.sub("", _INCLUDE.sub("", kernel.source)),
            parameters=", ".join(f"{name} a{i}" for i, name in enumerate(kernel.types)),
            arguments=", ".join(f"a{i}" for i in range(len(kernel.types))),
        )
        for number, kernel in enumerate(kernels)
    )
    return "\n".join([*includes, *units])


def _bind(function: Any, types: list[str]) -> Callable[..., None]:
    """Wraps a library's function so that it takes tensors, as Inductor's own bindings do."""
    function.restype = ctypes.c_char_p
    function.argtypes = [
        _SCALAR_TYPES.get(name.removeprefix("const "), ctypes.c_void_p) for name in types
    ]

    def call(*arguments: Any) -> None:
        plain = (each.data_ptr() if isinstance(each, torch.Tensor) else each for each in arguments)
        if (message := function(*plain)) is not None:
            raise RuntimeError(message.decode(errors="replace"))

    return call
