"""Turns Inductor's C++ into a shared library several times faster than Inductor does.

The library is not optimised and is not linked against PyTorch, and it is built with Clang if the
user has not chosen a compiler. Only Clang can keep template instances in a precompiled header,
which saves most of a small file's time.
"""

import ctypes
import dataclasses
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch

_PREFIX = Path(torch.__file__).parent / "include/torch/csrc/inductor/cpp_prefix.h"
_TORCH_LIBRARY = "libtorch_cpu.so"


@dataclasses.dataclass(frozen=True)
class QuickCompiler:
    executable: str
    flags: tuple[str, ...]
    is_clang: bool

    def load(self, source: str) -> ctypes.CDLL:
        """Builds and loads a library. Raises CalledProcessError or OSError if that fails."""
        if (prefix := _precompiled_header(self)) is None:
            raise OSError(f"{self.executable} cannot build Inductor's header")
        header = ["-include", str(prefix)]
        if self.is_clang:
            header += ["-Xclang", "-fno-validate-pch"]
        # The loader knows a library by its path, so each library needs a path of its own.
        with tempfile.NamedTemporaryFile(suffix=f"-{_digest(source)}.so") as library:
            link = ["-shared", "-nodefaultlibs", "-Wl,--no-as-needed", str(_stub_library(self))]
            self.run([*header, "-x", "c++", "-", "-x", "none", *link, "-o", library.name], source)
            return ctypes.CDLL(library.name)

    def run(self, arguments: list[str], source: str = "") -> None:
        command = [self.executable, *self.flags, *arguments]
        subprocess.run(command, input=source.encode(), capture_output=True, check=True)


def compilers_to_try(needs_openmp: bool) -> list[QuickCompiler]:
    """Returns the compilers for a kernel under Inductor's present settings, the quickest first."""
    from torch._inductor import config
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    own = _inductors_compiler(str(pick_vec_isa()), str(config.cpp.cxx))
    is_chosen = "CXX" in os.environ or own.executable != "g++"
    clang = shutil.which("clang++")
    # Clang's OpenMP needs another runtime library than the one that PyTorch has loaded.
    if needs_openmp or is_chosen or clang is None:
        return [own]
    flags = tuple(flag for flag in own.flags if flag != "-fopenmp")
    return [QuickCompiler(clang, flags, is_clang=True), own]


@functools.cache
def _inductors_compiler(_instruction_set: str, _compiler_setting: str) -> QuickCompiler:
    """Returns the compiler that Inductor would use. The arguments only serve as the cache's key."""
    from torch._inductor.cpp_builder import CppTorchDeviceOptions, is_clang
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    options = CppTorchDeviceOptions(vec_isa=pick_vec_isa(), device_type="cpu")
    kept = ("std=", "march=", "mcpu=", "fopenmp")
    flags = (
        *("-O0", "-w", "-fPIC", "-DNDEBUG", "-ffp-contract=off"),
        *(f"-{flag}" for flag in options.get_cflags() if flag.startswith(kept)),
        *(f"-D{name.strip()}" for name in options.get_definitions()),
        *(f"-I{folder}" for folder in options.get_include_dirs()),
        *shlex.split(" ".join(options.get_passthrough_args())),
    )
    return QuickCompiler(options.get_compiler(), flags, is_clang())


@functools.cache
def _precompiled_header(compiler: QuickCompiler) -> Path | None:
    """Returns a precompiled header with Inductor's prefix for kernels, or None if that fails."""
    header = _cache_folder(compiler) / "prefix.h"
    precompiled = header.with_suffix(".h.pch" if compiler.is_clang else ".h.gch")
    if not precompiled.exists():
        if not header.exists():
            header.write_text(f'#include "{_PREFIX}"\n')
        instances = ["-fpch-instantiate-templates"] if compiler.is_clang else []
        try:
            _build_atomically(compiler, [*instances, "-x", "c++-header", str(header)], precompiled)
        except subprocess.CalledProcessError:
            return None
    return header


def _stub_library(compiler: QuickCompiler) -> Path:
    """Returns an empty library with the name of PyTorch's.

    Linking against the real library takes half a second. A library that is linked against this one
    still finds PyTorch's functions when it is loaded.
    """
    stub = _cache_folder(compiler) / _TORCH_LIBRARY
    if not stub.exists():
        arguments = ["-shared", f"-Wl,-soname,{_TORCH_LIBRARY}", "-x", "c++", "-"]
        _build_atomically(compiler, arguments, stub)
    return stub


def _build_atomically(compiler: QuickCompiler, arguments: list[str], output: Path) -> None:
    """Builds a file that other jobs may be building or reading at the same time."""
    unfinished = output.with_stem(f"unfinished-{os.getpid()}")
    compiler.run([*arguments, "-o", str(unfinished)])
    unfinished.replace(output)


@functools.cache
def _cache_folder(compiler: QuickCompiler) -> Path:
    from torch._inductor import codecache

    executable = shutil.which(compiler.executable) or compiler.executable
    versions = (torch.__version__, _PREFIX.stat().st_mtime, os.stat(executable).st_mtime)
    folder = Path(codecache._HEADER_DIR, "quick-" + _digest(repr((compiler, versions))))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
