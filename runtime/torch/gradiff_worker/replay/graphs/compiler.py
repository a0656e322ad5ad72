"""Compiles many pieces at once, and keeps those whose results are not bit for bit eager's."""

import contextlib
import dataclasses
import itertools

import torch
import torch._functorch.config

from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.tensor_data import dense, same_bits
from gradiff_worker.replay.graphs import repeats
from gradiff_worker.replay.graphs.ops import OpTable
from gradiff_worker.replay.graphs.piece import Piece
from gradiff_worker.replay.graphs.piece_graph import Backend, Outcome, PieceGraph
from gradiff_worker.wire import Message


@dataclasses.dataclass
class PieceCompiler:
    table: OpTable
    # If this is None, each piece gets the backend that compiled its graph.
    backend: Backend | None = None
    # PyTorch compiles a backward pass under the forward's autocast. If this is true, the ops that
    # run under autocast get a backward without it, provided that the real backward has none.
    allows_half_backward: bool = False
    # Whether pieces that are alike may share their compiled code.
    shares_code: bool = False
    # Maps each piece that differs from eager to its outcome, or to the failure that it ended in.
    differing: dict[Piece, Outcome | Message] = dataclasses.field(default_factory=dict)
    # The pieces that could be run and compared.
    tested: set[Piece] = dataclasses.field(default_factory=set)

    def compile(self, pieces: list[Piece]) -> None:
        runnable = (piece for piece in pieces if piece.can_run)
        for _, group in itertools.groupby(runnable, lambda piece: piece.graph_run):
            of_graph = list(group)
            outside = _with_backward_outside_autocast(of_graph) if self.allows_half_backward else {}
            self._compile_together([piece for piece in of_graph if piece not in outside])
            with torch._functorch.config.patch(backward_pass_autocast="off"):
                self._compile_together(list(outside))

    def _compile_together(self, pieces: list[Piece]) -> None:
        for rounds in repeats.in_rounds(pieces) if self.shares_code else [[pieces]]:
            try:
                self._run(rounds)
            except Exception as error:
                # A piece that fails in eager too, as one with `autograd.grad` does, is left out.
                used = dict.fromkeys(itertools.chain(*rounds))
                sound = [piece for piece in used if run_eagerly(self.table, piece) is not None]
                if len(sound) < len(used):
                    self._compile_together(sound)
                    continue
                failure = describe_failure(error, "") | {"own_check": False}
                self.differing |= dict.fromkeys(used, failure)
                self.tested.update(used)

    def _run(self, rounds: repeats.Rounds) -> None:
        if not (rounds and rounds[0]):
            return
        graph = PieceGraph(self.table, rounds[0])
        backend = self.backend or rounds[0][0].graph_run.captured.backend
        for pieces in rounds:
            *_, outcomes = graph.run(backend, contextlib.nullcontext(), pieces)
            for piece in pieces:
                self._compare(piece, outcomes.pop(piece))

    def _compare(self, piece: Piece, compiled: Outcome) -> None:
        eager = None if piece in self.tested else run_eagerly(self.table, piece)
        if eager is None:
            return
        self.tested.add(piece)
        if not _are_equal(eager, compiled):
            # A CUDA graph overwrites its results in the next round.
            self.differing[piece] = compiled.copy()


def _with_backward_outside_autocast(pieces: list[Piece]) -> dict[Piece, None]:
    """Returns the pieces whose backward pass is to be compiled with autocast off."""
    if not any(
        piece.graph_run.modes.autocast_dtype() and not piece.backward_modes.autocast_dtype()
        for piece in pieces
    ):
        return {}
    # Where the user has turned autocast off, a backward in half precision is an error to report.
    return dict.fromkeys(
        piece
        for piece in pieces
        if not piece.cotangents or all(op.is_under_autocast for op in piece.ops)
    )


def run_eagerly(table: OpTable, piece: Piece) -> Outcome | None:
    try:
        *_, outcomes = PieceGraph(table, [piece]).run(None, contextlib.nullcontext())
    except Exception:
        return None
    return outcomes[piece]


def _are_equal(eager: Outcome, compiled: Outcome) -> bool:
    def are_same(left: torch.Tensor, right: torch.Tensor) -> bool:
        if (left.dtype, left.shape) != (right.dtype, right.shape):
            return False
        return torch.equal(left, right) or same_bits(dense(left), dense(right))

    return all(
        left.keys() == right.keys() and all(are_same(left[key], right[key]) for key in left)
        for left, right in [
            (eager.results, compiled.results),
            (eager.gradients, compiled.gradients),
        ]
    )
