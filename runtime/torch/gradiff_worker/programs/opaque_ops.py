"""Checks that a program's opaque ops are ops, and that they give the types that it states."""

import functools

import torch

from gradiff_worker import imports

StatedType = tuple[torch.dtype, list[int]]

# These modules have tensor functions that are in none of PyTorch's lists of ops.
_MODULES_OF_OPS = ("torch.masked.", "torch.signal.windows.")


class StatedTypeError(Exception):
    """Makes the program invalid. A program's own `try` does not catch this exception."""


class MissingOpError(Exception):
    """The program calls a custom op that no `--import` defines, so it cannot be tested."""


def require_op(qualified_name: str) -> None:
    """Refuses a function that PyTorch knows neither as an ATen op nor as one that takes tensors.

    People exchange `.prog` files, so a file must not reach the rest of PyTorch's namespace.
    """
    path = qualified_name.split(".")[1:]
    if path[0] == "ops" and path[1] not in ("aten", "prims"):
        name = f"{path[1]}::{'.'.join(path[2:])}".removesuffix(".default")
        if not any(name in (each, each.partition(".")[0]) for each in imports.op_names):
            raise MissingOpError(f"no --import defines the op {name}")
        return
    function = functools.reduce(getattr, path, torch)
    if not (
        isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
        or isinstance(getattr(torch.ops.aten, path[-1], None), torch._ops.OpOverloadPacket)
        or function in torch.overrides.get_testing_overrides()
        or qualified_name.startswith(_MODULES_OF_OPS)
    ):
        raise ValueError(f"{qualified_name} is not an op, so a program may not call it")


def check_result_types(op: str, results: list[object], stated: list[StatedType]) -> None:
    for result, (dtype, shape) in zip(results, stated, strict=True):
        expected = _type_name(dtype, shape)
        if isinstance(result, torch.Tensor):
            found = _type_name(result.dtype, list(result.shape))
        else:
            found = f"a Python {type(result).__name__}"
        if found != expected:
            raise StatedTypeError(f"{op} gives {found}, but the program states {expected}")


def ignore_result_types(op: str, results: list[object], stated: list[StatedType]) -> None:
    """Replaces the check in a compiled run, where a wrong type is for the oracle to report."""


def _type_name(dtype: torch.dtype, shape: list[int]) -> str:
    return str(dtype).removeprefix("torch.") + str(shape)
