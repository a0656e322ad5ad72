"""Numbers the ops that a call's graphs run, and notes what each of them reads and writes."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from gradiff_worker.float64.op_call import tensors_in, traits_of
from gradiff_worker.observing.tensor_data import digest, is_plain
from gradiff_worker.observing.torch_state import get_random_state
from gradiff_worker.replay.graphs.capture import CapturedGraph, GraphRunner
from gradiff_worker.replay.modes import Modes
from gradiff_worker.replay.places import ModuleNames, Place, RunningFrame
from gradiff_worker.wire import Message

_IN_CHECKPOINT = "gradiff_in_checkpoint"
_PLAIN_VALUES = (bool, int, float, complex, str, tuple, list, torch.dtype, torch.device)


@dataclasses.dataclass(eq=False)
class GraphRun:
    """One run of a graph. Each node is an op, a constant, a switch of modes, or an input."""

    captured: CapturedGraph
    # The captured graph with the bodies of its checkpoints written out, so that they can be cut.
    graph: Graph
    modes: Modes
    # The number of each op among all the ops of the call.
    indices: dict[Node, int] = dataclasses.field(default_factory=dict)
    # The values that are no tensors, such as sizes. A piece has them as constants.
    constants: dict[Node, Any] = dataclasses.field(default_factory=dict)
    # Nodes such as `_enter_autocast`, which every piece keeps.
    switches: list[Node] = dataclasses.field(default_factory=list)
    storages: dict[Node, set[StorageWeakRef]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Op:
    run: GraphRun
    node: Node
    place: Place
    result_bytes: int
    written: set[StorageWeakRef]
    draws: int
    can_run_alone: bool
    modes: Modes

    @property
    def is_under_autocast(self) -> bool:
        return self.modes.autocast_dtype() is not None

    def describe(self, names: ModuleNames) -> Message:
        return self.place.describe(names) | {
            "bytes": self.result_bytes,
            "is_under_autocast": self.is_under_autocast,
            "is_in_checkpoint": self.node.meta.get(_IN_CHECKPOINT, False),
        }


class OpTable:
    """The ops of a call in the order in which they run. Running `record` on its graphs fills it."""

    def __init__(self) -> None:
        self.runs: list[GraphRun] = []
        self.ops: list[Op] = []
        # The state from which a piece's random ops draw.
        self.random_state = get_random_state()

    @functools.cached_property
    def draws(self) -> int:
        return sum(op.draws for op in self.ops)

    @functools.cached_property
    def written(self) -> set[StorageWeakRef]:
        return {storage for op in self.ops for storage in op.written}

    def record(self, captured: CapturedGraph, inputs: tuple[Any, ...]) -> Any:
        self.runs.append(GraphRun(captured, _without_checkpoints(captured), Modes.current()))
        return _Recorder(self.runs[-1], self.ops).run(*inputs)

    def runner(self, make: Callable[[GraphRun], "GraphInterpreter"]) -> GraphRunner:
        """Returns a runner for one more replay, which gives each graph to a new interpreter."""
        runs = iter(self.runs)
        return lambda _captured, inputs: make(next(runs)).run(*inputs)


class GraphInterpreter(torch.fx.Interpreter):
    """Runs a graph eagerly, and lets a subclass look at the values around each op."""

    def __init__(self, graph_run: GraphRun) -> None:
        super().__init__(graph_run.captured.owner, graph=graph_run.graph)
        self.extra_traceback = False
        self.graph_run = graph_run

    def before_op(self, index: int, node: Node) -> None:
        pass

    def after_op(self, index: int, node: Node) -> None:
        """This may replace the values in `self.env`, where that of `node` already is."""

    def run_node(self, node: Node) -> Any:
        index = self.graph_run.indices.get(node)
        if index is None:
            return super().run_node(node)
        self.before_op(index, node)
        self.env[node] = super().run_node(node)
        self.after_op(index, node)
        return self.env[node]


class _Recorder(GraphInterpreter):
    def __init__(self, graph_run: GraphRun, ops: list[Op]) -> None:
        super().__init__(graph_run)
        self._ops = ops
        self._frame = RunningFrame(graph_run.captured.code)

    def run_node(self, node: Node) -> Any:
        run = self.graph_run
        with _Effects() as effects:
            value = super().run_node(node)
        results = tensors_in(value)
        run.storages[node] = _storages_of(results)
        operands = tensors_in([self.env[each] for each in node.all_input_nodes])
        if node.op in ("get_attr", "output") or (node.op == "placeholder" and results):
            return value
        if results or effects.written:
            run.indices[node] = len(self._ops)
            size = sum(each.numel() * each.element_size() for each in results)
            place = self._frame.place_of(node)
            traits = (not effects.hides_draws, Modes.current())
            self._ops.append(Op(run, node, place, size, effects.written, effects.draws, *traits))
        elif operands or node.op == "placeholder" or _is_computed_number(node, value):
            run.constants[node] = value
        else:
            run.switches.append(node)
        return value


def _is_computed_number(node: Node, value: Any) -> bool:
    return bool(node.all_input_nodes) and isinstance(value, _PLAIN_VALUES)


def _storages_of(tensors: list[torch.Tensor]) -> set[StorageWeakRef]:
    return {StorageWeakRef(each.untyped_storage()) for each in tensors if is_plain(each)}


class AnyOpMode(TorchDispatchMode):
    """A dispatch mode that also lets higher-order ops through, such as `cond`."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


class _Effects(AnyOpMode):
    """Notes the memory that ATen ops write to, and counts those that draw random numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.written: set[StorageWeakRef] = set()
        self.draws = 0
        # Whether a higher-order op drew random numbers, which a dispatch mode cannot reseed.
        self.hides_draws = False

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_aten = isinstance(op, torch._ops.OpOverload)
        if is_aten:
            traits = traits_of(op)
            named = dict(zip(traits.names, args, strict=False)) | kwargs
            self.written |= _storages_of(tensors_in([named.get(name) for name in traits.written]))
            if not traits.may_draw:
                return op(*args, **kwargs)
        before = digest(get_random_state())
        result = op(*args, **kwargs)
        if digest(get_random_state()) != before:
            self.draws += 1
            self.hides_draws |= not is_aten
        return result


def _without_checkpoints(captured: CapturedGraph) -> Graph:
    flat = Graph()

    def copy(graph: Graph, prefix: str, inputs: list[Any] | None) -> Any:
        values: dict[Node, Any] = {}
        if inputs is not None:
            placeholders = itertools.takewhile(lambda each: each.op == "placeholder", graph.nodes)
            values = dict(zip(placeholders, inputs, strict=True))
        for node in graph.nodes:
            if node.op == "output":
                return torch.fx.map_arg(node.args[0], values.__getitem__)
            if node.target is torch.ops.higher_order.tag_activation_checkpoint:
                body, *operands = torch.fx.map_arg(node.args, values.__getitem__)
                inner = captured.owner.get_submodule(body.target).graph
                values[node] = copy(inner, body.target + ".", operands)
            elif node not in values:
                values[node] = flat.node_copy(node, values.__getitem__)
                values[node].meta[_IN_CHECKPOINT] = inputs is not None
                if node.op == "get_attr":
                    values[node].target = prefix + node.target
        raise ValueError("a graph has no output")

    flat.output(copy(captured.graph, "", None))
    return flat
