"""Allows for results that PyTorch defines only up to their sign or order, or not at all.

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
# Given zeros of both signs, these ops may return either.
_PICKS_AMONG_ZEROS = {
    "clamp",
    "clamp_max",
    "clamp_min",
    "fmax",
    "fmin",
    "hardtanh",
    "maximum",
    "minimum",
    "relu",
}
# In these classes of ops, the sign of a zero depends on whether a sum starts from +0 and on the
# order of its steps.
_ADDS_TERMS = {"biased_product", "convolution", "fused", "norm", "product", "sum"}


def choose_either_zero(name: str, values: torch.Tensor, operand: Any, runs: range) -> torch.Tensor:
    """Flips, in odd runs, the sign of each zero that such an op has made of a zero `operand`."""
    if name not in _PICKS_AMONG_ZEROS or operand.shape != values.shape or operand[0].all():
        return values
    return _flipped_in_odd_runs(values, (values == 0) & (operand == 0), runs)


def choose_sign_of_zero_sums(
    noise_class: str, operands: list[torch.Tensor], values: torch.Tensor, runs: range
) -> torch.Tensor:
    """Flips, in odd runs, the sign of each zero from an op that adds terms in no stated order."""
    if noise_class not in _ADDS_TERMS or values[0].all():
        return values
    # The class `fused` also holds ops such as `linspace`, which have no tensor of terms to add.
    if noise_class == "fused" and not any(operand.dim() for operand in operands):
        return values
    return _flipped_in_odd_runs(values, values == 0, runs)


def _flipped_in_odd_runs(values: torch.Tensor, where: torch.Tensor, runs: range) -> torch.Tensor:
    flipped = torch.where(where, -values, values)
    return torch.stack([(flipped if run % 2 else values)[row] for row, run in enumerate(runs)])


def choose_another(name: str, results: list[Any], run: int) -> None:
    """Replaces the `results` of an op in one float64 run by others that are equally valid."""
    if run == 0 or name not in _SIGNED_FACTORS:
        return
    columns, rows = _SIGNED_FACTORS[name]
    # A factor that the caller has not asked for is empty.
    factors = [
        i for i in (columns, rows) if i is not None and results[i].dim() > 1 and results[i].numel()
    ]
    if not factors:
        return
    factor = results[factors[0]]
    longest = max(size for i in factors for size in results[i].shape[-2:])
    turns = torch.rand((*factor.shape[:-2], longest), generator=torch.Generator().manual_seed(run))
    turns = turns.to(factor.device, torch.float64)
    # A complex vector may be multiplied by any number of modulus 1.
    signs = (2j * torch.pi * turns).exp() if factor.is_complex() else (turns < 0.5) * 2.0 - 1
    for i in factors:
        if i == columns:
            results[i] = results[i] * signs[..., None, : results[i].size(-1)]
        else:
            results[i] = results[i] * signs[..., : results[i].size(-2), None].conj()
    if name == "linalg_eig":
        count = results[0].size(-1)
        order = random.Random(run).sample(range(count), count)
        results[:] = [result[..., order] for result in results]


def unspecified_results(
    name: str, arguments: dict[str, Any], results: list[torch.Tensor]
) -> tuple[list[torch.Tensor], str]:
    """Returns those of a call's results that PyTorch leaves open for these arguments, and why."""
    if name in _PICKS_AMONG_TIES and len(results) == 2 and not arguments.get("stable"):
        if arguments.get("sorted") is False:
            return results, f"the order of an unsorted {name}"
        if _is_tied(results[0], arguments["self"], arguments.get("dim", -1)):
            return results[1:], f"the order in which {name} takes equal elements"
    return [], ""


def undefined_in_cast(
    name: str, arguments: dict[str, Any], results: list[torch.Tensor]
) -> torch.Tensor | None:
    """If a call casts floats to integers that cannot hold them, returns a mask of those elements.

    Such a cast is undefined in C++, and so in PyTorch.
    """
    is_cast = name == "copy" or arguments.get("dtype") is not None
    if not (is_cast and results) or name.startswith("new_") or name.endswith("_like"):
        return None
    source, dtype = arguments.get("src" if name == "copy" else "self"), results[0].dtype
    is_integer = not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)
    if not (is_integer and isinstance(source, torch.Tensor)):
        return None
    if not (source.is_floating_point() or source.is_complex()) or source.is_sparse:
        return None
    values, limits = source.real.double().trunc(), torch.iinfo(dtype)
    undefined = ~((values >= limits.min) & (values <= limits.max))
    return undefined if undefined.any() else None


def _is_tied(picked: torch.Tensor, operand: torch.Tensor, dim: int) -> bool:
    """Whether any of the `picked` values occurs more than once along `dim` of the operand."""
    if operand.dim() == 0:
        return False
    if picked.dim() < operand.dim():
        picked = picked.unsqueeze(dim)
    rows, values = (
        each.double().nan_to_num(torch.inf).movedim(dim, -1).contiguous()
        for each in (operand, picked)
    )
    ordered = rows.sort().values
    counts = torch.searchsorted(ordered, values, right=True) - torch.searchsorted(ordered, values)
    return bool((counts > 1).any())


def choose_whether_padding_counts(
    name: str, named: dict[str, Any], values: torch.Tensor, runs: range
) -> torch.Tensor:
    """Makes a convolution's NaNs finite in some runs, if they may come from its implicit zeros.

    One kernel multiplies a NaN or infinite weight by the padding, and another skips the padding.
    """
    if name not in ("convolution", "convolution_backward"):
        return values
    has_zeros = any(named["padding"]) or named["transposed"] or name == "convolution_backward"
    factors = [named[each] for each in ("weight", "grad_output") if each in named]
    if not has_zeros or all(each.isfinite().all() for each in factors):
        return values
    changed = values.clone()
    odd = changed[(1 - runs.start) % 2 :: 2]
    odd.masked_fill_(odd.isnan(), 0)
    return changed
