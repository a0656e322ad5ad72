"""Holds the results of a program's opaque ops against the types that the program states."""

import torch

StatedType = tuple[torch.dtype, list[int]]


class StatedTypeError(Exception):
    """The program is invalid. Its own `try` catches only other exceptions."""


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
