"""Computes the GPU's fused attention and its gradients with plain ops, which work in float64.

Arguments are keyed by their names in the schemas of `_scaled_dot_product_*_attention`. Tensors have
the dims batch, head, position and feature.
"""

import math
from typing import Any

import torch

# Attention with more query-key scores than this is not computed here. Unlike a fused kernel, this
# module holds all the scores in memory at once, and 2**26 of them take 512 MB.
_MOST_SCORES = 2**26


def can_compute(arguments: dict[str, Any]) -> bool:
    query, key, bias = arguments["query"], arguments["key"], arguments.get("attn_bias")
    return (
        # Dropout cannot be imitated, because only the fused kernel knows which scores it drops.
        not arguments.get("dropout_p")
        and query.dim() == 4
        and (bias is None or bias.is_floating_point())
        and math.prod(query.shape[:-1]) * key.shape[-2] <= _MOST_SCORES
    )


def forward(arguments: dict[str, Any], aligns_last: bool) -> list[torch.Tensor]:
    """Returns the attention's output, as a list of one tensor.

    A fused kernel has further results, such as the logsumexp. They are left out, because this
    module's `backward` does not use them.
    """
    return [_weights(arguments, aligns_last) @ _per_query_head(arguments, "value")]


def backward(arguments: dict[str, Any], aligns_last: bool) -> list[torch.Tensor]:
    """Returns the gradients of the query, the key, the value and, if there is one, the bias."""
    query, bias = arguments["query"], arguments.get("attn_bias")
    gradient = arguments.get("grad_out", arguments.get("grad_out_"))
    weights = _weights(arguments, aligns_last)
    # Softmax's gradient needs the dot product of the attention's output with that output's
    # gradient. Fused kernels take the output that the forward pass saved, rounding error included,
    # and so does this code.
    along_output = (gradient * arguments["out"]).sum(-1, keepdim=True)
    of_scores = weights * (gradient @ _per_query_head(arguments, "value").mT - along_output)
    scale = _scale(arguments)
    return [
        of_scores @ _per_query_head(arguments, "key") * scale,
        _sum_over_groups(of_scores.mT @ query * scale, arguments["key"]),
        _sum_over_groups(weights.mT @ gradient, arguments["value"]),
        *([] if bias is None else [of_scores.sum_to_size(bias.shape)]),
    ]


def _weights(arguments: dict[str, Any], aligns_last: bool) -> torch.Tensor:
    """Returns the attention weights.

    A causal mask lines up the last query with the last key if `aligns_last` is set, and otherwise
    the first query with the first key.
    """
    scores = arguments["query"] @ _per_query_head(arguments, "key").mT * _scale(arguments)
    if arguments.get("attn_bias") is not None:
        scores += arguments["attn_bias"]
    if arguments.get("is_causal"):
        queries, keys = scores.shape[-2:]
        later = scores.new_ones((queries, keys), dtype=torch.bool)
        scores.masked_fill_(later.triu(1 + (keys - queries if aligns_last else 0)), -math.inf)
    # PyTorch gives zeros for a query that may attend to nothing, where softmax gives NaN.
    return scores.softmax(-1).masked_fill_(scores.isneginf().all(-1, keepdim=True), 0)


def _scale(arguments: dict[str, Any]) -> float:
    scale = arguments.get("scale")
    return arguments["query"].shape[-1] ** -0.5 if scale is None else scale


def _per_query_head(arguments: dict[str, Any], name: str) -> torch.Tensor:
    """Repeats the key or value for each query head that shares it in grouped-query attention."""
    shared = arguments[name]
    return shared.repeat_interleave(arguments["query"].shape[1] // shared.shape[1], 1)


def _sum_over_groups(gradient: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
    return gradient.unflatten(1, (shared.shape[1], -1)).sum(2)
