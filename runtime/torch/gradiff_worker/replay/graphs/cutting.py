"""Cuts a call's graphs into pieces, and makes each a subject for the oracle."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch
import torch._functorch.config
from torch.fx import Node

from gradiff_worker.replay.compiled_call import CompiledCall
from gradiff_worker.replay.graphs.capture import GraphRunner
from gradiff_worker.replay.graphs.compiler import run_eagerly
from gradiff_worker.replay.graphs.ops import GraphInterpreter, OpTable
from gradiff_worker.replay.graphs.piece import Key, Piece, PieceRecorder, tensors_of
from gradiff_worker.replay.graphs.piece_graph import Outcome, PieceGraph, Tensors
from gradiff_worker.replay.subject import Context, Results, Subject
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.wire import Message, text


class CompiledPiece(Subject):
    """A piece, with what it gave when it was compiled. That is an outcome or else a failure."""

    def __init__(self, table: OpTable, piece: Piece, compiled: Outcome | Message) -> None:
        super().__init__()
        self.table, self.piece, self.compiled = table, piece, compiled
        # Maps the label of each result and gradient that has been reported to the op behind it.
        self.ops_by_label: dict[str, int] = {}
        self._labels: dict[tuple[Key, bool], str] = {}

    def run(self, compiled: bool, around: Context) -> Iterator[Results]:
        if not compiled:
            passes = PieceGraph(self.table, [self.piece]).run(None, around)
            outcomes: Iterator[Outcome] = (each[self.piece] for each in passes)
        elif isinstance(self.compiled, Outcome):
            outcomes = itertools.repeat(self.compiled)
        else:
            yield Results({"label": "the forward", "failure": self.compiled}, [])
            return
        yield Results({"label": "the forward"}, self._items(next(outcomes).results, False))
        yield Results({"label": "the backward"}, self._items(next(outcomes).gradients, True))

    def _items(self, tensors: Tensors, is_gradient: bool) -> list[Item]:
        return [
            Item(self._label(key, is_gradient), t.detach(), "gradient" if is_gradient else "value")
            for key, t in tensors.items()
        ]

    def _label(self, key: Key, is_gradient: bool) -> str:
        if (key, is_gradient) not in self._labels:
            index = self.piece.op_behind(key, is_gradient)
            op = self.table.ops[index]
            operands = op.node.all_input_nodes
            if is_gradient:
                which = f"operand {operands.index(key.node) + 1}" if operands[1:] else "the operand"
                label = f"the gradient for {which} of {op.place.op}"
            else:
                is_result = key.node in self.piece.nodes
                label = f"the {'result of' if is_result else 'tensor written by'} {op.place.op}"
            while text(label) in self.ops_by_label:
                label += "'"
            self._labels[key, is_gradient] = text(label)
            self.ops_by_label[text(label)] = index
        return self._labels[key, is_gradient]


def record_pieces(call: CompiledCall, table: OpTable, ranges: list[range]) -> list[Piece]:
    """Makes a piece of each range of ops, or several if the range goes past the end of a graph."""
    pieces = []
    for whole in ranges:
        for _, group in itertools.groupby(whole, lambda index: table.ops[index].run):
            indices = list(group)
            pieces.append(Piece(table, range(indices[0], indices[-1] + 1)))
    with contextlib.ExitStack() as hooks:
        call.run_graphs_with(table.runner(functools.partial(PieceRecorder, table, pieces, hooks)))
    return pieces


def runner_with_errors_of(subject: CompiledPiece, hooks: contextlib.ExitStack) -> GraphRunner:
    """Returns a runner that runs the call's graphs eagerly, but adds one piece's errors."""
    piece, compiled = subject.piece, subject.compiled
    eager = run_eagerly(subject.table, piece)
    assert eager is not None and isinstance(compiled, Outcome)
    forward = _errors(eager.results, compiled.results)
    backward = _errors(eager.gradients, compiled.gradients)

    def with_error(key: Key, tensor: torch.Tensor) -> torch.Tensor:
        return tensor + forward[key] if tensor.is_floating_point() else compiled.results[key]

    class Adder(GraphInterpreter):
        def before_op(self, index: int, node: Node) -> None:
            for source in node.all_input_nodes if index in piece.indices else []:
                for key, tensor in tensors_of(source, self.env[source]).items():
                    if key in backward:
                        add = functools.partial(_add, backward.pop(key))
                        hooks.enter_context(tensor.register_hook(add))

        def after_op(self, index: int, node: Node) -> None:
            for key in piece.outputs if index == piece.indices[-1] else []:
                value = self.env[key.node]
                if key in forward and key.position is None:
                    self.env[key.node] = with_error(key, value)
                elif key in forward and key.position is not None:
                    self.env[key.node] = value = list(value)
                    value[key.position] = with_error(key, value[key.position])

    return subject.table.runner(Adder)


def _errors(eager: Tensors, compiled: Tensors) -> Tensors:
    def error(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
        if not expected.is_floating_point():
            return actual
        return torch.where(actual == expected, 0, actual - expected).detach()

    return {k: error(t, compiled[k]) for k, t in eager.items() if not torch.equal(t, compiled[k])}


def _add(error: torch.Tensor, gradient: Any) -> Any:
    return None if gradient is None else gradient + error
