"""Replaces the compiling, autotuning and launching of Inductor's kernels with interpreting them."""

import concurrent.futures
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from triton.backends.compiler import GPUTarget

from . import block_sizes, language
from .builder import builder, scalar
from .errors import KernelError, Unsupported
from .tape import Tape

_H100 = GPUTarget("cuda", 90, 32)


def install(patches: contextlib.ExitStack) -> None:
    patches.enter_context(mock.patch.object(CachingAutotuner, "precompile", lambda *_, **__: None))
    patches.enter_context(mock.patch.object(CachingAutotuner, "run", _run))


def _run(kernel: Any, *arguments: Any, **_launch_options: Any) -> None:
    try:
        config = block_sizes.choose(kernel, lambda c: kernel._interpret_args_grid(arguments, c)[1])
        arguments, grid = kernel._interpret_args_grid(arguments, config)
        constants = _constants(kernel, config)
        names = [name for name in kernel.fn.arg_names if name not in config.kwargs]
        given = dict(zip(names, arguments, strict=False))
        together = kernel.inductor_meta["grid_type"] == "CooperativeReductionGrid"
        run(kernel.fn, grid, kernel.triton_meta["signature"], given, constants, together)
    except KernelError:
        raise
    except Exception as error:
        # The interpreter failed. Blame Inductor only if Triton's real compiler rejects the kernel
        # with Inductor's first config. Other configs do not count, because on a GPU the autotuner
        # would drop those that fail to compile.
        _require_that_it_compiles(kernel, kernel.configs[0])
        raise Unsupported(
            f"Triton's interpreter cannot run a kernel: {type(error).__name__}: {error}"
        ) from error


def _constants(kernel: Any, config: Any) -> dict[str, Any]:
    known = {**kernel.triton_meta["constants"], **config.kwargs}
    return {name: known[name] for name in kernel.fn.arg_names if name in known}


def _require_that_it_compiles(kernel: Any, config: Any) -> None:
    """Raises KernelError if Triton's real compiler, which needs no GPU, rejects the kernel."""
    constants = _constants(kernel, config)
    signature = kernel.triton_meta["signature"] | dict.fromkeys(constants, "constexpr")
    try:
        triton.compile(triton.compiler.ASTSource(kernel.fn, signature, constants), target=_H100)
    except triton.CompilationError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = getattr(cause, "error_message", None) or cause
        raise KernelError(f"Triton's compiler rejects a kernel: {reason}") from error
    except Exception as error:
        raise Unsupported(f"Triton cannot compile a kernel here: {error}") from error


def run(
    function: Any,
    grid: tuple[int, ...],
    signature: dict[str, str],
    arguments: dict[str, Any],
    constants: dict[str, Any],
    together: bool = False,
) -> None:
    """Runs a `triton.jit` function once for each block of the grid.

    With `together`, the blocks along x run at once, so that they can wait for each other.
    """
    given = {name: value for name, value in arguments.items() if name not in constants}
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
    typed = {name: _typed(value, signature[name]) for name, value in given.items()}
    pointers = [typed[name].handle for name in tensors]
    numbers = {name: value for name, value in given.items() if name not in tensors}
    body = functools.partial(language.interpreted(function), **typed, **constants)
    tape = _tape_for(function.fn, repr((signature, numbers, constants)), *constants.values())
    builder.grid_dim = grid
    builder.memory.allow(list(tensors.values()))

    def run_block(index: tuple[int, ...]) -> None:
        builder.grid_idx = index
        with np.errstate(all="ignore"):
            if together or not tape.is_usable:
                body()
            elif tape.is_complete:
                tape.replay(pointers)
            else:
                tape.record(body, pointers, [getattr(typed[n], "handle", None) for n in numbers])

    with language.patched():
        for z, y in itertools.product(range(grid[2]), range(grid[1])):
            row = [(x, y, z) for x in range(grid[0])]
            if together:
                _run_together(run_block, row)
                continue
            for index in row:
                run_block(index)


@functools.lru_cache(maxsize=256)
def _tape_for(*_key: Any) -> Tape:
    return Tape()


def _run_together(run_block: Callable[[Any], None], indices: list[Any]) -> None:
    barrier = threading.Barrier(len(indices))

    def run_or_release(index: Any) -> None:
        try:
            run_block(index)
        except threading.BrokenBarrierError:
            pass  # Another block has failed, and that block raises the real error.
        except BaseException:
            barrier.abort()
            raise

    name = "torch._inductor.runtime.triton_helpers.x_grid_barrier"
    with (
        mock.patch(name, lambda _semaphore: barrier.wait()),
        concurrent.futures.ThreadPoolExecutor(len(indices)) as threads,
    ):
        list(threads.map(run_or_release, indices))


def _typed(value: Any, type_name: str) -> Any:
    """Converts a kernel's argument to its declared Triton type, as a launch on a GPU does.

    For example, a tensor becomes a pointer, and a Python float may be rounded to float32.
    """
    if type_name == "constexpr":
        return value
    dtype = tl.str_to_ty(type_name, None)
    return scalar(value.data_ptr() if dtype.is_ptr() else value, dtype)
