"""Builds and runs a graph of several pieces, none of which feeds another.

The ops keep their order and their metadata, so a backend treats each as it did in the whole graph,
and one compile tests them all. But no error passes from one piece to the next.
"""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_map_only

from gradiff_worker.float64.op_call import traits_of
from gradiff_worker.observing.torch_state import set_random_state
from gradiff_worker.replay.graphs.ops import AnyOpMode, OpTable
from gradiff_worker.replay.graphs.piece import Key, Piece, tensors_of
from gradiff_worker.replay.subject import Context

Tensors = dict[Key, torch.Tensor]
# Takes a graph and example inputs, and returns a function that runs the graph, as a backend does.
Backend = Callable[[GraphModule, list[torch.Tensor]], Callable[..., Any]]


@dataclasses.dataclass
class Outcome:
    # The piece's results, and the inputs that it wrote to.
    results: Tensors
    gradients: Tensors = dataclasses.field(default_factory=dict)

    def copy(self) -> "Outcome":
        results, gradients = tree_map_only(
            torch.Tensor, lambda each: each.detach().clone(), (self.results, self.gradients)
        )
        return Outcome(results, gradients)


class PieceGraph:
    def __init__(self, table: OpTable, pieces: list[Piece]) -> None:
        """The pieces must come from one run of one graph."""
        self._table = table
        self._pieces = pieces
        self._run = pieces[0].graph_run
        self._compiled: Callable[..., Any] | None = None
        self.graph = Graph()
        # What each of the captured graph's nodes has become, in a piece or else in all of them.
        self._copies: dict[Piece | None, dict[Node, Any]] = {None: {}}
        inputs = {piece: {key: self._placeholder(key) for key in piece.inputs} for piece in pieces}
        piece_of = {node: piece for piece in pieces for node in piece.nodes}
        for node in sorted([*self._run.switches, *piece_of]):
            piece = piece_of.get(node)
            if piece and piece not in self._copies:
                self._enter(piece, inputs[piece])
            copy = self.graph.node_copy(node, functools.partial(self._copy_of, piece))
            self._copies[piece][node] = copy
        self.graph.output(tuple(self._output(p, key) for p in pieces for key in returned_by(p)))

    def run(
        self, backend: Backend | None, around: Context, pieces: list[Piece] | None = None
    ) -> Iterator[dict[Piece, Outcome]]:
        """Yields the outcomes after the forward pass, and again after the backward pass.

        Only the first run compiles. `pieces` may replace the graph's own with others of their kind.
        """
        fresh = {piece: piece.fresh_inputs() for piece in pieces or self._pieces}
        arguments = [each for given, _ in fresh.values() for each in given.values()]
        with self._run.modes.applied():
            if backend and self._compiled is None:
                self._compiled = backend(self._as_module(), arguments)
            set_random_state(self._table.random_state)
            with around, self._reseeding():
                returned = iter((self._compiled or self._interpret)(*arguments))
        outcomes = {
            piece: Outcome(
                {key: next(returned) for key in returned_by(piece)}
                | {key: given[key] for key in piece.written_inputs(of_graph=True)}
            )
            for piece, (given, _) in fresh.items()
        }
        yield outcomes
        self._run_backward(
            outcomes, {piece: leaves for piece, (_, leaves) in fresh.items()}, around
        )
        yield outcomes

    def _run_backward(
        self, outcomes: dict[Piece, Outcome], leaves: dict[Piece, Tensors], around: Context
    ) -> None:
        pieces = [piece for piece in leaves if piece.cotangents and leaves[piece]]
        pairs = [
            (outcomes[piece].results[key], cotangent)
            for piece in pieces
            for key, cotangent in piece.cotangents.items()
            if outcomes[piece].results[key].requires_grad
        ]
        if not pairs:
            return
        wanted = [(piece, key) for piece in pieces for key in leaves[piece]]
        with pieces[0].backward_modes.applied(), around:
            gradients = torch.autograd.grad(
                [result for result, _ in pairs],
                [leaves[piece][key] for piece, key in wanted],
                [cotangent for _, cotangent in pairs],
                materialize_grads=True,
            )
        for (piece, key), gradient in zip(wanted, gradients, strict=True):
            outcomes[piece].gradients[key] = gradient

    def _reseeding(self) -> Context:
        # A single random op is left alone, so that a backward which draws again is seen to do so.
        has_several = self._table.draws > 1
        return _Reseeding(self._table.random_state) if has_several else contextlib.nullcontext()

    def _as_module(self) -> GraphModule:
        # A backend may edit the graph that it gets.
        graph = Graph()
        graph.output(graph.graph_copy(self.graph, {}))
        module = GraphModule(self._run.captured.owner, graph)
        # AOTAutograd tells weights and buffers from other inputs only in a graph that has these
        # marks of Dynamo's. It saves other tensors for the backward pass if it does.
        module.meta["dynamo_compile_id"] = self._run.captured.owner.meta.get("dynamo_compile_id")
        module._param_name_to_source = {}
        for node in graph.find_nodes(op="placeholder"):
            node._dynamo_source = None
        return module

    def _interpret(self, *arguments: torch.Tensor) -> Any:
        interpreter = torch.fx.Interpreter(self._run.captured.owner, graph=self.graph)
        interpreter.extra_traceback = False
        return interpreter.run(*arguments)

    def _placeholder(self, key: Key) -> Node:
        node = self.graph.placeholder(f"input_{len(self.graph.nodes)}")
        example = tensors_of(key.node, key.node.meta.get("example_value")).get(key)
        if example is not None:
            node.meta["example_value"] = example
        if key.is_weight_or_buffer:
            node.meta["tensor_dict"] = key.node.meta["tensor_dict"]
        return node

    def _enter(self, piece: Piece, inputs: dict[Key, Node]) -> None:
        # A write to an intermediate value must not become a write to one of the graph's inputs,
        # which a compiler treats differently.
        for key in piece.written_inputs(of_graph=False):
            inputs[key] = self.graph.call_method("clone", (inputs[key],))
        self._copies[piece] = {
            source: tree_map_only(Key, inputs.__getitem__, value)
            for source, value in piece.operands.items()
        }

    def _copy_of(self, piece: Piece | None, node: Node) -> Any:
        for known in (self._copies[piece], self._copies[None], self._run.constants):
            if node in known:
                return known[node]
        # What remains is an attribute that is no tensor, such as the body of a `cond`.
        return self._copies[None].setdefault(node, self.graph.node_copy(node))

    def _output(self, piece: Piece, key: Key) -> Node:
        node = self._copies[piece][key.node]
        if key.position is not None:
            node = self.graph.call_function(operator.getitem, (node, key.position))
        # A compiled backward takes a missing gradient for zeros, and 0 times infinity is NaN.
        if key not in piece.cotangents and any(i.requires_grad for i in piece.inputs.values()):
            return self.graph.call_method("detach", (node,))
        return node


def returned_by(piece: Piece) -> list[Key]:
    return [*piece.outputs, *piece.written_inputs(of_graph=False)]


class _Reseeding(AnyOpMode):
    """Starts every random op from one state, because a compiler may run pieces in any order."""

    def __init__(self, state: list[torch.Tensor]) -> None:
        super().__init__()
        self._state = state

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(op, torch._ops.OpOverload) and traits_of(op).may_draw:
            set_random_state(self._state)
        return op(*args, **(kwargs or {}))
