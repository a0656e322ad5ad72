"""Checks that each opaque op returns the dtypes and shapes that the program states for it."""

import torch

StatedType = tuple[torch.dtype, list[int]]


class StatedTypeError(Exception):
    """An opaque op's result lacks the type that the program states, so the program is invalid.

    A `try` statement in the program does not catch this exception.
    """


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
    """Does nothing, and takes the place of `check_result_types` in a compiled run.

    There a wrong dtype or shape is a divergence for the oracle to report, not an invalid program.
    """


def _type_name(dtype: torch.dtype, shape: list[int]) -> str:
    return str(dtype).removeprefix("torch.") + str(shape)
