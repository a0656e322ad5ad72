"""A piece is a range of a call's ops, with the values and gradients that eager feeds it."""

import contextlib
import dataclasses
import functools
from typing import Any

import torch
from torch.fx import Node

from gradiff_worker.float64.copies import laid_out_like
from gradiff_worker.float64.op_call import tensors_in
from gradiff_worker.observing.tensor_data import is_plain
from gradiff_worker.replay.graphs.ops import GraphInterpreter, GraphRun, Op, OpTable
from gradiff_worker.replay.modes import Modes

# Maps the address of a storage to the first copy that was made of a tensor in it.
Storages = dict[int, torch.Tensor]


@dataclasses.dataclass(frozen=True)
class Key:
    """Identifies a tensor by its node, and by its position if the node's value is a sequence."""

    node: Node
    position: int | None

    @property
    def is_graph_input(self) -> bool:
        return self.node.op in ("placeholder", "get_attr")

    @property
    def is_weight_or_buffer(self) -> bool:
        marks = self.node.meta.get("tensor_dict", {})
        return self.is_graph_input and bool(marks.get("_dynamo_static_input_type"))


def tensors_of(node: Node, value: Any) -> dict[Key, torch.Tensor]:
    items = enumerate(value) if isinstance(value, tuple | list) else [(None, value)]
    return {Key(node, at): each for at, each in items if isinstance(each, torch.Tensor)}


@dataclasses.dataclass
class Input:
    value: torch.Tensor
    requires_grad: bool
    is_written: bool


class Piece:
    """Consecutive ops of one graph. A `PieceRecorder` must fill it in before it can run."""

    def __init__(self, table: OpTable, indices: range) -> None:
        self.indices = indices
        self.ops: list[Op] = table.ops[indices.start : indices.stop]
        self.graph_run = self.ops[0].run
        self.nodes = dict.fromkeys(op.node for op in self.ops)
        self.written = {storage for op in self.ops for storage in op.written}
        # Maps each node whose value enters the piece to that value, with a key for each tensor.
        self.operands: dict[Node, Any] = {}
        self.inputs: dict[Key, Input] = {}
        self.outputs: list[Key] = []
        self.cotangents: dict[Key, torch.Tensor] = {}
        self.backward_modes = self.graph_run.modes
        # This is false if the piece has a value that it cannot hold, such as a tensor under `vmap`.
        self.can_run = all(op.can_run_alone for op in self.ops)

    @functools.cached_property
    def leaving(self) -> list[Node]:
        """The nodes whose values are used after the piece, and its last node."""
        last = self.ops[-1].node
        return [n for n in self.nodes if n is last or any(u not in self.nodes for u in n.users)]

    def written_inputs(self, of_graph: bool) -> list[Key]:
        """Lists the inputs that it writes: either the graph's own inputs, or the other ones."""
        return [k for k, i in self.inputs.items() if i.is_written and k.is_graph_input == of_graph]

    def fresh_inputs(self) -> tuple[dict[Key, torch.Tensor], dict[Key, torch.Tensor]]:
        """Returns the arguments for one run, and the leaves at which its gradients arrive."""
        arguments = {
            key: each.value.detach().requires_grad_(each.requires_grad)
            for key, each in self.inputs.items()
        }
        leaves = {key: each for key, each in arguments.items() if each.requires_grad}
        copies: Storages = {}
        for key in self.written_inputs(of_graph=True):
            with torch.enable_grad():
                each = arguments[key]
                arguments[key] = each.clone() if key in leaves else _copy_with_storage(each, copies)
        return arguments, leaves

    def op_behind(self, key: Key, is_gradient: bool) -> int:
        """Returns the op that computes a result, last writes an input, or first reads an input."""
        numbered = list(zip(self.indices, self.ops, strict=True))
        if is_gradient:
            return next(index for index, op in numbered if key.node in op.node.all_input_nodes)
        if key.node in self.nodes:
            return self.graph_run.indices[key.node]
        storages = self.graph_run.storages[key.node]
        return next(index for index, op in reversed(numbered) if op.written & storages)


def _copy_with_storage(tensor: torch.Tensor, copies: Storages) -> torch.Tensor:
    """Copies a tensor so that its copy shares memory with other copies where the originals do."""
    storage = tensor.untyped_storage()
    layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
    first = copies.get(storage.data_ptr())
    # AOTAutograd treats a view of another input differently from a tensor that only overlaps it.
    if first is not None and first.dtype == tensor.dtype:
        return first.as_strided(*layout)
    memory = storage.clone() if first is None else first.untyped_storage()
    copy = tensor.new_empty(0).set_(memory, layout[2], *layout[:2])
    copies.setdefault(storage.data_ptr(), copy)
    return copy


class PieceRecorder(GraphInterpreter):
    """Fills pieces in with the values that pass through a graph in an eager replay."""

    def __init__(
        self, table: OpTable, pieces: list[Piece], hooks: contextlib.ExitStack, graph_run: GraphRun
    ) -> None:
        """The hooks that note gradients are removed when `hooks` closes."""
        super().__init__(graph_run)
        self._written_anywhere = table.written
        self._piece_of = {index: piece for piece in pieces for index in piece.indices}
        self._hooks = hooks
        self._copies: Storages = {}

    def before_op(self, index: int, node: Node) -> None:
        piece = self._piece_of.get(index)
        if piece is None:
            return
        if index == piece.indices[0]:
            self._copies = {}
        for source in node.all_input_nodes:
            value = self.env[source]
            if source not in piece.nodes and source not in piece.operands and tensors_in(value):
                self._note_operand(piece, source, value)

    def _note_operand(self, piece: Piece, source: Node, value: Any) -> None:
        tensors, storages = tensors_of(source, value), self.graph_run.storages[source]
        piece.can_run &= len(tensors) == len(tensors_in(value))
        piece.can_run &= all(map(is_plain, tensors.values()))
        if not piece.can_run:
            return
        for key, tensor in tensors.items():
            kept = tensor.detach()
            if key.is_graph_input and storages & self._written_anywhere:
                kept = _copy_with_storage(kept, self._copies)
            elif storages & self._written_anywhere:
                kept = laid_out_like(kept, kept)
            piece.inputs[key] = Input(kept, tensor.requires_grad, bool(storages & piece.written))
        piece.operands[source] = (
            Key(source, None)
            if isinstance(value, torch.Tensor)
            else [
                Key(source, at) if Key(source, at) in tensors else x for at, x in enumerate(value)
            ]
        )

    def after_op(self, index: int, node: Node) -> None:
        piece = self._piece_of.get(index)
        if piece is None or index != piece.indices[-1] or not piece.can_run:
            return
        for source in piece.leaving:
            for key, tensor in tensors_of(source, self.env[source]).items():
                piece.outputs.append(key)
                piece.can_run &= is_plain(tensor)
                if tensor.requires_grad and piece.can_run:
                    note = functools.partial(_note_cotangent, piece, key)
                    self._hooks.enter_context(tensor.register_hook(note))


def _note_cotangent(piece: Piece, key: Key, gradient: torch.Tensor | None) -> None:
    if gradient is not None and is_plain(gradient):
        piece.cotangents[key] = gradient.detach()
        piece.backward_modes = Modes.current()
