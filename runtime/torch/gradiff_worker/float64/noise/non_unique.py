"""Allows for results that PyTorch defines only up to their sign or their order.

A correct compiler may return any of the valid results. So each noisy float64 run picks one at
random, and only what does not depend on that choice, such as `U @ diag(S) @ Vh`, stays narrow.
"""

import random
from typing import Any

import torch

# For each factorisation, the positions among its results of the factor whose columns may change
# their sign, and of the factor whose rows then change with them.
_SIGNED_FACTORS = {
    "_linalg_svd": (0, 2),
    "_linalg_eigh": (1, None),
    "linalg_eig": (1, None),
    "linalg_qr": (0, 1),
}
# These ops return the index of an element, and may pick any of several equal ones.
_PICKS_AMONG_TIES = ("sort", "topk", "kthvalue", "median", "nanmedian", "mode")


def choose_another(name: str, results: list[Any], run: int) -> None:
    """Replaces the `results` of an op in one float64 run by others that are equally valid."""
    if run == 0 or name not in _SIGNED_FACTORS:
        return
    columns, rows = _SIGNED_FACTORS[name]
    if results[columns].dim() < 2 or not results[columns].numel():
        return
    generator = torch.Generator().manual_seed(run)
    longest = max(size for result in results for size in result.shape[-2:])
    turns = torch.rand((*results[columns].shape[:-2], longest), generator=generator)
    turns = turns.to(results[columns].device, torch.float64)
    # A complex vector may be multiplied by any number of modulus 1.
    is_complex = results[columns].is_complex()
    signs = (2j * torch.pi * turns).exp() if is_complex else (turns < 0.5) * 2.0 - 1
    results[columns] = results[columns] * signs[..., None, : results[columns].size(-1)]
    if rows is not None:
        results[rows] = results[rows] * signs[..., : results[rows].size(-2), None].conj()
    if name == "linalg_eig":
        count = results[0].size(-1)
        order = random.Random(run).sample(range(count), count)
        results[:] = [result[..., order] for result in results]


def unspecified_results(
    name: str, arguments: dict[str, Any], results: list[torch.Tensor]
) -> list[torch.Tensor]:
    """Returns those of a call's results whose order PyTorch leaves open for these arguments."""
    if name not in _PICKS_AMONG_TIES or len(results) != 2 or arguments.get("stable"):
        return []
    if arguments.get("sorted") is False:
        return results
    operand, dim = arguments["self"], arguments.get("dim", -1)
    if operand.dim() == 0:
        return []
    ordered = operand.movedim(dim, -1).sort().values
    is_tied = (ordered[..., 1:] == ordered[..., :-1]) | ordered[..., :-1].isnan()
    return results[1:] if is_tied.any() else []
