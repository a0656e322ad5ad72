"""Turns one of Inductor's patterns into a list of steps, each an op with named arguments.

A step's argument is a JSON bool, integer or list, or an object with one key: "real", "word",
"dtype", or "ref" for the result of a step or for something that the pattern leaves open. An
argument that the pattern ignores is left out.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import pattern_matcher
from torch.fx.experimental.proxy_tensor import make_fx

from gradiff_worker.wire import Message

# A pattern can match a list of any length, as the operands of `cat`. These lengths are tried.
_LIST_LENGTHS = (2, 3)
_OPEN = object()


def steps_of_expression(pattern: Any) -> list[Message]:
    """Returns the variants of a `PatternExpr`, which says nothing about dtypes and shapes."""
    variants = []
    for length in _LIST_LENGTHS:
        reader = _ExpressionReader(length)
        reader.read(pattern)
        variants.append({"inputs": {}, "steps": reader.steps})
    return variants


def steps_of_example(search: Callable[..., Any], tensors: Any, numbers: Message) -> Message:
    """Traces the function that a pattern was made from, on tensors like the pattern's examples."""
    # The fused op draws other random numbers than the ops that it replaces, so dropout is off.
    numbers = {name: 0.0 if "dropout" in name else value for name, value in numbers.items()}
    inputs = [
        torch.zeros(each.shape, dtype=each.dtype) for each in tensors if torch.is_tensor(each)
    ]
    known = {k: v for k, v in numbers.items() if k in inspect.signature(search).parameters}
    graph = make_fx(lambda *each: search(*each, **known), pre_dispatch=True)(*inputs).graph
    types = {
        node.name: {"dtype": _dtype_name(tensor.dtype), "shape": list(tensor.shape)}
        for node, tensor in zip(graph.find_nodes(op="placeholder"), inputs, strict=True)
    }
    steps = []
    for node in graph.nodes:
        if node.op != "call_function" or not torch.is_tensor(node.meta.get("val")):
            continue
        step = _step(node.name, node.target, node.args, node.kwargs, _encoded)
        if step["op"].startswith("aten.expand"):
            step["arguments"]["size"] = list(node.meta["val"].shape)
        steps.append(step)
    return {"inputs": types, "steps": steps}


class _ExpressionReader:
    def __init__(self, list_length: int) -> None:
        self.steps: list[Message] = []
        self._list_length = list_length
        self._results: dict[int, Message] = {}

    def read(self, part: Any) -> Any:
        """Adds the steps that compute a part of a pattern, and returns it as an argument."""
        if isinstance(part, pattern_matcher.KeywordArg | pattern_matcher.ExclusiveKeywordArg):
            return {"ref": part.name}
        if isinstance(part, pattern_matcher.MultiOutputPattern):
            return [self.read(output) for output in part.outputs if output is not None]
        if isinstance(part, pattern_matcher.ListOf):
            return self._read_copies(part.pattern)
        if isinstance(part, pattern_matcher.RepeatedExpr):
            return self._read_copies(part.inner_pattern)
        if hasattr(part, "fns"):
            return self._read_call(part)
        if isinstance(part, pattern_matcher.PatternExpr):
            return _OPEN
        if isinstance(part, list | tuple):
            return _whole_list([self.read(item) for item in part])
        return _encoded(part)

    def _read_call(self, call: Any) -> Message:
        if id(call) not in self._results:
            # An op such as `aten.add` is listed before its overloads, which have the schemas.
            target = next((each for each in call.fns if hasattr(each, "_schema")), call.fns[0])
            arguments = getattr(call, "args", ())
            step = _step("", target, arguments, getattr(call, "kwargs", {}), self.read)
            step["result"] = f"step {len(self.steps)}"
            self.steps.append(step)
            self._results[id(call)] = {"ref": step["result"]}
        return self._results[id(call)]

    def _read_copies(self, item: Any) -> list[Any]:
        """Reads an item several times. The copies share only ops that have several results."""
        copies = []
        for _ in range(self._list_length):
            earlier = set(self._results)
            copies.append(self.read(item))
            split = [step["arguments"]["x"] for step in self.steps if step["op"] == "getitem"]
            self._results = {k: v for k, v in self._results.items() if k in earlier or v in split}
        return copies


def _step(result: str, target: Any, args: Any, kwargs: Any, read: Callable[[Any], Any]) -> Message:
    if target is operator.getitem:
        if (source := read(args[0])) is _OPEN:
            raise ValueError("the pattern does not say which op has several results")
        return {"result": result, "op": "getitem", "arguments": {"x": source}}
    overload = _overload_of(target)
    names = [argument.name for argument in overload._schema.arguments]
    given = {
        name: read(value) for name, value in [*zip(names, args, strict=False), *kwargs.items()]
    }
    arguments = {name: value for name, value in given.items() if value is not _OPEN}
    return {"result": result, "op": str(overload), "arguments": arguments}


def _overload_of(target: Any) -> Any:
    """Returns the ATen op for a pattern's target, which may be a function or a method's name."""
    if hasattr(target, "_schema"):
        return target
    packet = getattr(torch.ops.aten, target if isinstance(target, str) else target.__name__)
    return getattr(packet, packet.overloads()[0])


def _encoded(value: Any) -> Any:
    if isinstance(value, torch.fx.Node):
        # A constant that is wrapped in a tensor counts as that number, since most ops take either.
        is_constant = str(value.target) == "aten.full.default" and not value.args[0]
        return _encoded(value.args[1]) if is_constant else {"ref": value.name}
    if isinstance(value, list | tuple):
        return _whole_list([_encoded(item) for item in value])
    if isinstance(value, float):
        return {"real": repr(value)}
    if isinstance(value, str):
        return {"word": value}
    if isinstance(value, torch.dtype):
        return {"dtype": _dtype_name(value)}
    return value if isinstance(value, int) else _OPEN


def _whole_list(items: list[Any]) -> Any:
    return _OPEN if any(item is _OPEN for item in items) else items


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
