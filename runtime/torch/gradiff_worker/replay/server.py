"""Answers gradiff's requests to replay captured calls. Each call and piece goes by a number."""

import contextlib
import functools
import itertools
import warnings
from typing import Any

import torch

from gradiff_worker.backends.quick_build import QuickBuild
from gradiff_worker.backends.records import as_argument
from gradiff_worker.replay import backend_source, custom_ops, disabling, submodules
from gradiff_worker.replay.compiled_call import CompiledCall
from gradiff_worker.replay.graphs import cutting, program_text, repeats
from gradiff_worker.replay.graphs.compiler import PieceCompiler
from gradiff_worker.replay.graphs.cutting import CompiledPiece
from gradiff_worker.replay.graphs.ops import OpTable
from gradiff_worker.replay.graphs.piece import Piece
from gradiff_worker.replay.places import place_of_callable
from gradiff_worker.wire import Message, Wire, text


class ReplayServer:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._subjects: dict[int, Any] = {}
        self._numbers = itertools.count()
        self._tables: dict[CompiledCall, OpTable] = {}

    def add(self, call: CompiledCall) -> Message:
        """Offers a call for replay, and returns its description for gradiff."""
        return {
            "id": self._number(call),
            "name": text(call.call.name),
            "elements": call.call.state.elements,
            "place": place_of_callable(call.call.model).describe(call.names),
        }

    def answer(self, request: Message) -> Message:
        """Sends any results that the request asks for, and returns the fields of the last reply."""
        handler = getattr(self, "_" + request["action"])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return handler(self._subjects[request["subject"]], request)
        except Exception as error:
            return {"error": text(f"{type(error).__name__}: {error}".partition("\n")[0], 300)}

    def _number(self, subject: Any) -> int:
        number = next(self._numbers)
        self._subjects[number] = subject
        return number

    def _run(self, subject: Any, request: Message) -> Message:
        if request["side"] == "float64":
            subject.send_float64_runs(self._wire, request)
            return {}
        subject.send_run(self._wire, request["side"] == "compiled", request["picks_samples"])
        return subject.summary()

    def _forget(self, _subject: Any, request: Message) -> Message:
        for number in request["subjects"]:
            self._tables.pop(self._subjects.pop(number), None)
        return {}

    def _vary(self, call: CompiledCall, request: Message) -> Message:
        varied = CompiledCall(call.call, call.compiler.varied(request), call.watcher, call.names)
        varied.samples = dict(call.samples)
        return {"id": self._number(varied)}

    def _without_backend(self, call: CompiledCall, _request: Message) -> Message:
        eager = call.with_runner(lambda _: lambda graph, inputs: graph.run_eagerly(inputs))
        return {"id": self._number(eager)}

    def _with_errors_of(self, call: CompiledCall, request: Message) -> Message:
        piece = self._subjects[request["piece"]]
        wrong = call.with_runner(functools.partial(cutting.runner_with_errors_of, piece))
        return {"id": self._number(wrong)}

    def _table(self, call: CompiledCall) -> OpTable:
        if call not in self._tables:
            table = OpTable()
            call.run_graphs_with(table.record, with_backward=False)
            self._tables[call] = table
        return self._tables[call]

    def _ops(self, call: CompiledCall, _request: Message) -> Message:
        return {"ops": [op.describe(call.names) for op in self._table(call).ops]}

    def _cut(self, call: CompiledCall, request: Message) -> Message:
        table = self._table(call)
        pieces = cutting.record_pieces(call, table, [range(*each) for each in request["ranges"]])
        with call.compiler.configured(), contextlib.ExitStack() as stack:
            if request["quick_build"]:
                stack.enter_context(QuickBuild().for_a_while())
            shares_code = repeats.is_stock(call.compiler.options.get("backend"))
            compiler = PieceCompiler(table, None, request["allows_half_backward"], shares_code)
            return self._compile(compiler, pieces)

    def _compile_alone(self, call: CompiledCall, request: Message) -> Message:
        piece: CompiledPiece = self._subjects[request["piece"]]
        name = request["backend"]
        backend = torch._dynamo.lookup_backend(as_argument(name)) if name else None
        with call.compiler.varied(request).configured():
            return self._compile(PieceCompiler(piece.table, backend), [piece.piece])

    def _compile(self, compiler: PieceCompiler, pieces: list[Piece]) -> Message:
        compiler.compile(pieces)
        described = [
            {
                "id": self._number(CompiledPiece(compiler.table, piece, compiler.differing[piece])),
                "first": piece.indices.start,
                "end": piece.indices.stop,
            }
            for piece in pieces
            if piece in compiler.differing
        ]
        untested = sum(len(piece.ops) for piece in pieces if piece not in compiler.tested)
        return {"pieces": described, "untested": untested}

    def _op_behind(self, piece: CompiledPiece, request: Message) -> Message:
        return {"op": piece.ops_by_label.get(request["label"], piece.piece.indices[-1])}

    def _program(self, piece: CompiledPiece, request: Message) -> Message:
        choices = request["has_real_values"], request["widens"]
        return {"text": program_text.write(piece.table, piece.piece, *choices)}

    def _submodules(self, call: CompiledCall, _request: Message) -> Message:
        only_dynamo = {"backend": "eager", "interpreter": None, "dropped_options": ["fullgraph"]}
        # Each call gets a compiler of its own, or modules of one class would hit Dynamo's limit on
        # recompiles.
        inner = [
            CompiledCall(each, call.compiler.varied(only_dynamo), call.watcher, call.names)
            for each in submodules.calls_of_submodules(call)
        ]
        return {"calls": list(map(self.add, inner))}

    def _op_unlike_eager(self, call: CompiledCall, _request: Message) -> Message:
        return {"op": submodules.first_op_unlike_eager(call, self._table(call))}

    def _exclusions(self, call: CompiledCall, request: Message) -> Message:
        index = request["index"]
        inner = self._subjects[request["inner"]]
        place = (
            place_of_callable(inner.call.model)
            if index is None
            else self._table(inner).ops[index].place
        )
        return {
            "candidates": disabling.candidates(place, call.call.model, call.names),
            "is_fullgraph": bool(call.compiler.options.get("fullgraph")),
        }

    def _source_of_backend(self, call: CompiledCall, _request: Message) -> Message:
        return {"source": backend_source.extract(call.compiler.options.get("backend"))}

    def _check_custom_ops(self, call: CompiledCall, _request: Message) -> Message:
        names = custom_ops.users_ops(call.watcher.custom_ops_run)
        return {"fault": custom_ops.find_fault(call, names) if names else None}
