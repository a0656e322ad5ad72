"""Keeps each graph that Dynamo gives to a backend, and lets a replay run it in another way."""

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch._dynamo.output_graph

from gradiff_worker.compiling.fallbacks import FallbackReasons


@dataclasses.dataclass(eq=False)
class CapturedGraph:
    # The module that holds the graph's attributes and subgraphs.
    owner: torch.fx.GraphModule
    # A copy of the graph from before the backend, which may edit the original.
    graph: torch.fx.Graph
    backend: Callable[..., Any]
    # The code of the frame that the graph was traced from.
    code: types.CodeType

    def run_eagerly(self, inputs: tuple[Any, ...]) -> Any:
        interpreter = torch.fx.Interpreter(self.owner, graph=self.graph)
        interpreter.extra_traceback = False
        return interpreter.run(*inputs)


# Runs a graph on its inputs, in place of the code that the backend made of it.
GraphRunner = Callable[[CapturedGraph, tuple[Any, ...]], Any]


class GraphWatcher:
    def __init__(self, compile: Callable[..., Any]) -> None:
        """`compile` is PyTorch's own `torch.compile`."""
        self.compile = compile
        # These count and list what has run, over all graphs.
        self.graphs_run = 0
        self.ops_run = 0
        self.custom_ops_run: set[str] = set()
        self.fallbacks = FallbackReasons()
        self._runner: GraphRunner | None = None
        self._owner: object = None
        self._has_skipped_backend = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        output_graph = torch._dynamo.output_graph.OutputGraph
        build = output_graph.call_user_compiler

        def build_and_keep(output: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
            graph = torch.fx.Graph()
            graph.output(graph.graph_copy(module.graph, {}))
            captured = CapturedGraph(module, graph, output.compiler_fn, output.root_tx.f_code)
            # A replay that runs the graphs itself need not wait for the backend, which may also be
            # what fails.
            self._has_skipped_backend |= self._runner is not None
            compiled = module.forward if self._runner else build(output, module, *args, **kwargs)
            return self._watched(captured, compiled)

        patch = mock.patch.object(output_graph, "call_user_compiler", build_and_keep)
        with patch, contextlib.closing(self.fallbacks):
            yield

    @contextlib.contextmanager
    def replaying(self, owner: object, runner: GraphRunner | None) -> Iterator[None]:
        """Makes `runner` run the graphs. Discards compiled code that was made for another owner."""
        if owner is not self._owner or (self._has_skipped_backend and runner is None):
            torch._dynamo.reset()
            self._owner, self._has_skipped_backend = owner, False
            self.fallbacks.hit_recompile_limit = False
        self._runner = runner
        try:
            yield
        finally:
            self._runner = None

    def _watched(self, captured: CapturedGraph, compiled: Callable[..., Any]) -> Callable[..., Any]:
        graphs = [each for each in captured.owner.modules() if hasattr(each, "graph")]
        nodes = [*captured.graph.nodes, *(node for each in graphs[1:] for node in each.graph.nodes)]
        targets = [node.target for node in nodes if node.op.startswith("call_")]
        custom_ops = {name for target in targets for name in _custom_op_names(target)}

        def run(*inputs: Any) -> Any:
            self.graphs_run += 1
            self.ops_run += len(targets)
            self.custom_ops_run |= custom_ops
            return self._runner(captured, inputs) if self._runner else compiled(*inputs)

        return run


def _custom_op_names(target: Any) -> list[str]:
    if isinstance(target, torch._ops.OpOverloadPacket):
        return [getattr(target, overload).name() for overload in target.overloads()]
    return [target.name()] if isinstance(target, torch._ops.OpOverload) else []
