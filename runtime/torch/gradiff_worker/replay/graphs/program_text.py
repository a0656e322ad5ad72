"""Writes a piece of a captured graph as a program with opaque ops, for the reducer."""

import collections
import itertools
import operator
from typing import Any

import torch
from torch.fx import Node

from gradiff_worker.float64.op_call import tensors_in
from gradiff_worker.replay.graphs.ops import AnyOpMode, OpTable
from gradiff_worker.replay.graphs.piece import Piece
from gradiff_worker.replay.graphs.piece_graph import PieceGraph, returned_by
from gradiff_worker.replay.graphs.program_inputs import (
    CannotWrite,
    InputWriter,
    Spelling,
    dtype_name,
)
from gradiff_worker.replay.modes import Modes

# These become the language's own ops, which are written as the same operators again.
_OPERATORS = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
}
# A program may have no tensor as large as a vocabulary's embedding, so such a size is made smaller.
_MOST_ELEMENTS = 1 << 22
_LARGEST_SIZE = 8192
_SMALLER_SIZE = 500


def write(table: OpTable, piece: Piece, has_real_values: bool, widens: bool) -> str:
    """Returns the program's text, or "" if the piece cannot be written as one."""
    tensors = [each.value for each in piece.inputs.values()] + list(piece.cotangents.values())
    huge = {size for t in tensors if t.numel() > _MOST_ELEMENTS for size in t.shape}
    huge = {size for size in huge if size > _LARGEST_SIZE}
    spelling = Spelling(dict(zip(sorted(huge), itertools.count(_SMALLER_SIZE))), widens)
    inputs = InputWriter(spelling, has_real_values, tensors)
    try:
        return "\n".join(["gradiff 1", *_lines(table, piece, spelling, inputs), ""])
    except CannotWrite:
        return ""


def _lines(table: OpTable, piece: Piece, spelling: Spelling, inputs: InputWriter) -> list[str]:
    memory = {key: each.value.untyped_storage().data_ptr() for key, each in piece.inputs.items()}
    users = collections.Counter(memory.values())
    names = {
        key: inputs.write(
            each.value, each.requires_grad, each.is_written and users[memory[key]] > 1
        )
        for key, each in piece.inputs.items()
    }
    # A module has the inputs that it is not passed as its parameters and buffers.
    owned = [
        name for key, name in names.items() if key.is_weight_or_buffer and inputs.make_owned(name)
    ]
    arguments = [name for name in names.values() if name not in owned]
    inner_names = [name if name in owned else f"p{name[1:]}" for name in names.values()]
    cotangents = {key: inputs.write(each, False) for key, each in piece.cotangents.items()}

    modes = piece.graph_run.modes
    body = _BodyWriter(piece, PieceGraph(table, [piece]), spelling, inner_names)
    with modes.applied():
        body.run(*piece.fresh_inputs()[0].values())
    results = {key: f"y{number}" for number, key in enumerate(returned_by(piece))}
    call = f"{', '.join(results.values())} = f({', '.join(arguments)})"
    plain = Modes(True, False, modes.without_autocast().autocast, True)
    wrappers = "module compile" if owned else "compile"
    lines = [
        *inputs.lines,
        f"def f({', '.join(n for n in inner_names if n not in owned)}) {wrappers} {{",
        *body.lines,
        f"return {', '.join(body.returned)}",
        "}",
        *_in_modes([call], modes, plain, spelling),
    ]
    pairs = [(results[key], name) for key, name in cotangents.items()]
    if not (pairs and any(each.requires_grad for each in piece.inputs.values())):
        return lines
    plain = Modes(piece.backward_modes.grad, piece.backward_modes.inference, plain.autocast, True)
    return lines + _in_modes(_backward(pairs), piece.backward_modes, plain, spelling)


def _backward(pairs: list[tuple[str, str]]) -> list[str]:
    if len(pairs) == 1:
        return ["backward({}, gradient={})".format(*pairs[0])]
    lines = []
    for number, (result, cotangent) in enumerate(pairs):
        lines += [f"weighted{number} = mul({result}, {cotangent})"]
        lines += [f"term{number} = sum(weighted{number})"]
        before = f"loss{number - 1}" if number > 1 else "term0"
        lines += [f"loss{number} = add({before}, term{number})"] if number else []
    return [*lines, f"backward(loss{len(pairs) - 1})"]


def _in_modes(lines: list[str], wanted: Modes, outer: Modes, spelling: Spelling) -> list[str]:
    scopes = []
    if wanted.inference and not outer.inference:
        scopes.append("inference_mode")
    elif wanted.grad != outer.grad:
        scopes.append("enable_grad" if wanted.grad else "no_grad")
    if (dtype := wanted.autocast_dtype()) != outer.autocast_dtype() and not spelling.widens:
        scopes.append(f"autocast({dtype_name(dtype) if dtype else 'off'})")
    return [*(f"{scope} {{" for scope in scopes), *lines, *"}" * len(scopes)]


class _BodyWriter(torch.fx.Interpreter):
    """Runs a piece's graph eagerly, and writes a statement for each op with the types it gave."""

    def __init__(
        self, piece: Piece, graph: PieceGraph, spelling: Spelling, inputs: list[str]
    ) -> None:
        super().__init__(piece.graph_run.captured.owner, False, graph.graph)
        self.extra_traceback = False
        self._input_names = iter(inputs)
        self.lines: list[str] = []
        self.returned: list[str] = []
        self._modes = piece.graph_run.modes
        self._spelling = spelling
        # Maps the id of each tensor to the tensor, which keeps the id in use, and to its name.
        self._names: dict[int, tuple[torch.Tensor, str]] = {}
        self._numbers = itertools.count()

    def run_node(self, node: Node) -> Any:
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if node.op == "output":
            self.returned = list(map(self._text, args[0]))
            return None
        # A program does not need the `detach` that a piece's graph puts on an unused result.
        if node.target == "detach" and "stack_trace" not in node.meta:
            return args[0]
        with _AtenCalls() as aten:
            value = super().run_node(node)
        if node.op == "placeholder":
            self._names[id(value)] = (value, next(self._input_names))
        elif aten.calls:
            statements = self._statements(node, args, kwargs, value, aten)
            self.lines += _in_modes(statements, Modes.current(), self._modes, self._spelling)
        return value

    def _statements(self, node: Node, args: Any, kwargs: Any, value: Any, aten: Any) -> list[str]:
        try:
            if node.target in _OPERATORS and _is_float_tensor(args[0]):
                operands = self._text(args)[1:-1]
                return [f"{self._name(value)} = {_OPERATORS[node.target]}({operands})"]
            return [self._opaque(_qualified_name(node), args, kwargs, value)]
        except CannotWrite:
            # An op such as indexing with slices is written as the ATen ops that it ran.
            return [self._opaque(f"torch.ops.{op}", *rest) for op, *rest in aten.calls]

    def _opaque(self, name: str, args: Any, kwargs: dict[str, Any], value: Any) -> str:
        given = [*map(self._text, args), *(f"{k}={self._text(v)}" for k, v in kwargs.items())]
        call = f"{name}({', '.join(given)})"
        parts = name.split(".")
        if parts[3 if name.startswith("torch.ops.") else -1].endswith("_"):
            return call
        if not tensors_in(value):
            raise CannotWrite(name)
        names = ", ".join(map(self._name, tensors_in(value)))
        return f"{names} = {call} -> {self._spelling.type(value)}"

    def _text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if id(value) not in self._names:
                raise CannotWrite(value)
            return self._names[id(value)][1]
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(self._text, value))}]"
        return self._spelling.constant(value)

    def _name(self, tensor: torch.Tensor) -> str:
        self._names[id(tensor)] = (tensor, f"t{next(self._numbers)}")
        return self._names[id(tensor)][1]


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _qualified_name(node: Node) -> str:
    target = node.target
    if node.op == "call_method":
        name = f"torch.Tensor.{target}"
    elif isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        name = f"torch.ops.{target}"
    else:
        name = torch.overrides.resolve_name(target) or ""
    if not name or name.rpartition(".")[2].startswith("_") or name.startswith("torch.functional."):
        public = getattr(target, "__name__", "_")
        if public.startswith("_") or getattr(torch, public, None) is not target:
            raise CannotWrite(target)
        name = f"torch.{public}"
    return name


class _AtenCalls(AnyOpMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, dict[str, Any], Any]] = []

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op is not torch.ops.aten.detach.default:
            self.calls.append((op, args, kwargs or {}, result))
        return result
