"""Finds the pieces that one compiled function can serve in turn, as a model's layers are alike.

Every piece still runs on its own values. But a backend that treats equal ops differently, by their
module or their position, would go unnoticed. So this is for PyTorch's own backends only.
"""

import collections
from typing import Any

import torch
import torch._inductor.config
from torch.utils._pytree import tree_map_only

from gradiff_worker.replay.graphs.piece import Key, Piece

# A graph is run this many times. More would save little compiling, and waste runs of rarer ops.
_ROUNDS = 6
_CUSTOM_PASSES = (
    "pre_grad_custom_pass",
    "joint_custom_pre_pass",
    "joint_custom_post_pass",
    "post_grad_custom_pre_pass",
    "post_grad_custom_post_pass",
)

# Each round has a piece for each place in one graph. Pieces in the same place are alike.
Rounds = list[list[Piece]]


def is_stock(backend: Any) -> bool:
    """Whether what the user gave to `torch.compile` is one of PyTorch's backends, as it comes."""
    function = torch._dynamo.lookup_backend(backend or "inductor")
    return (
        not callable(backend)
        and str(getattr(function, "__module__", "")).startswith("torch._dynamo.backends")
        and not any(getattr(torch._inductor.config, name) for name in _CUSTOM_PASSES)
    )


def in_rounds(pieces: list[Piece]) -> list[Rounds]:
    """Returns the rounds of two graphs: one for pieces that occur once, and one for the rest."""
    kinds = collections.defaultdict(list)
    for piece in pieces:
        kinds[_kind_of(piece)].append(piece)
    places = [
        alike[start : start + _ROUNDS]
        for alike in kinds.values()
        if len(alike) > 1
        for start in range(0, len(alike), _ROUNDS)
    ]
    count = max(map(len, places), default=0)
    repeated = [[place[turn % len(place)] for place in places] for turn in range(count)]
    return [[[alike[0] for alike in kinds.values() if len(alike) == 1]], repeated]


def _kind_of(piece: Piece) -> object:
    """Returns a value that is equal for pieces which would be compiled to the same code."""
    op, run = piece.ops[0], piece.graph_run
    if len(piece.ops) > 1 or piece.written:
        return piece
    numbers = {key: number for number, key in enumerate(piece.inputs)}

    def describe(node: torch.fx.Node) -> Any:
        if node in piece.operands:
            return "tensor", tree_map_only(Key, numbers.__getitem__, piece.operands[node])
        return run.constants.get(node, node)

    return (
        op.node.target,
        op.modes,
        repr(torch.fx.map_arg((op.node.args, op.node.kwargs), describe)),
        tuple(
            (_layout_of(each.value), each.requires_grad, key.is_weight_or_buffer)
            for key, each in piece.inputs.items()
        ),
        tuple((key.position, key in piece.cotangents) for key in piece.outputs),
    )


def _layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.device, tensor.shape, tensor.stride(), tensor.storage_offset()
