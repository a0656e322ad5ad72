"""Counts the terms that an op such as `scatter_add` adds into one element of its result."""

from typing import Any

import torch


def most_terms(name: str, named: dict[str, Any]) -> int:
    """Returns the count for the element that gets most, or 1 for an op that does not scatter.

    The average would not do, because an index such as `cummax`'s sends most terms to a few places.
    """
    if name in ("scatter_add", "scatter_reduce"):
        ones = torch.ones_like(named["index"], dtype=torch.int32)
        counts = _zeros(named["self"]).scatter_add(named["dim"], named["index"], ones)
    elif name in ("index_put", "_index_put_impl") and named.get("accumulate"):
        zeros = _zeros(named["self"])
        counts = torch.ops.aten.index_put(zeros, named["indices"], zeros.new_ones(()), True)
    elif name in ("index_add", "put"):
        counts = named["index"].unique(return_counts=True)[1]
    else:
        return 1
    return int(counts.max()) if counts.numel() else 1


def _zeros(like: torch.Tensor) -> torch.Tensor:
    return torch.zeros(like.shape, dtype=torch.int32, device=like.device)
