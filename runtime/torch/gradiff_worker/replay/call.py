"""Captures one call of a compiled function or module, and replays its forward and backward pass."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.tensor_data import digest, is_plain
from gradiff_worker.observing.torch_state import get_random_state, global_state
from gradiff_worker.replay.modes import Modes
from gradiff_worker.replay.state import SavedState
from gradiff_worker.replay.subject import Context, Results
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps import effects
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.scripts.steps.python_values import PythonValue
from gradiff_worker.scripts.steps.reachable import Named, reachable_from, unwrapped
from gradiff_worker.scripts.steps.variables import Variables, name_of_callable, named_arguments
from gradiff_worker.wire import Message, text

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclasses.dataclass
class Backward:
    """The backward pass that follows a call."""

    modes: Modes
    # The gradient that arrives at each of the call's results, by the result's label. If this is
    # None, every result gets a seeded random one.
    cotangents: Named | None
    line: int = 0


class CapturedCall:
    """A call, with the state from just before it. Create it right before the call would be made."""

    def __init__(
        self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], variables: Variables
    ) -> None:
        """`variables` supplies the names by which the user knows the model and the arguments."""
        self.model = model
        self.name = name_of_callable(model)
        self.line = 0
        self.backward: Backward | None = None
        self.modes = Modes.current()
        self._arguments = (args, kwargs)
        # An argument that earlier code computed is cut off from that code's autograd graph. This
        # maps the id of the tensor whose memory it views to a leaf that stands in for that tensor.
        bases = (_base_of(each) for each in tree_leaves(self._arguments) if _is_computed(each))
        self._leaves = {id(each): each.detach().clone().requires_grad_() for each in bases}
        self.state = SavedState([model, self._arguments])
        self._variables = [
            (name, value) for name, value in variables if id(unwrapped(value)) in self.state.objects
        ]
        self._changed_in_eager: set[str] | None = None
        self._unnamed_leaves: dict[int, tuple[str, torch.Tensor]] = {}

    def result_labels(self, result: Any) -> Named:
        return reachable_from([(f"the result of {self.name}", result)], once=False).tensors

    def _roots(self, arguments: Arguments) -> Variables:
        """Names the objects in which the call's effects are looked for."""
        named_globals = [(name, scope[name]) for scope, name in self.state.named_globals]
        given = named_arguments(self.name, *arguments)
        return [*self._variables, *named_globals, *given, (self.name, self.model)]

    def replay(self, function: Callable[..., Any], around: Context) -> Iterator[Results]:
        """Restores the state, calls `function` in place of the model, and runs the backward pass.

        The first replay must be an eager one, since it decides which changes the others report.
        """
        self.state.restore()
        step: Message = {"label": text(f"the call of {self.name}"), "line": self.line}
        first_node = torch.autograd._get_sequence_nr()
        with self.modes.applied():
            args, kwargs = self.fresh_arguments()
            before = effects.Snapshot(reachable_from(self._roots((args, kwargs))))
            given = reachable_from(named_arguments(self.name, args, kwargs)).tensors
            with _failure_noted_in(step), around:
                result = function(*args, **kwargs)
            step.update(state=global_state(), random_state=digest(get_random_state()))
        if "failure" in step:
            yield Results(step, [])
            return
        returned = reachable_from([(f"the result of {self.name}", result)], once=False)
        if returned.unreadable:
            why = f"the call returns a {returned.unreadable}, whose values cannot be read"
            step["failure"] = {"unsupported": text(why)}
        changes = self._changes(before, (args, kwargs))
        yield Results(step, effects.results(returned, given) + changes)
        if self.backward:
            yield self._run_backward(self.backward, returned.tensors, first_node, around)

    def fresh_arguments(self) -> Arguments:
        # The call may write to an argument that was no leaf, which autograd forbids for a leaf.
        with torch.enable_grad():
            copies = {key: leaf.clone() for key, leaf in self._leaves.items()}
            return self._with_stand_ins(lambda each: _view_like(each, copies[id(_base_of(each))]))

    def _with_stand_ins(self, stand_in: Callable[[torch.Tensor], torch.Tensor]) -> Arguments:
        def replaced(argument: Any) -> Any:
            # Any other container is passed as it is, since the call may change it.
            if not any(map(_is_computed, tree_leaves(argument))):
                return argument
            return tree_map(lambda x: stand_in(x) if _is_computed(x) else x, argument)

        args, kwargs = self._arguments
        return tuple(map(replaced, args)), {key: replaced(each) for key, each in kwargs.items()}

    def _changes(self, before: effects.Snapshot, arguments: Arguments) -> list[Item]:
        after, in_eager = reachable_from(self._roots(arguments)), self._changed_in_eager
        if in_eager is None:
            items = before.changes(after, None)
            self._changed_in_eager = {item.label for item in items}
            return items
        # A Python value that only a compiled run changes is most likely a backend's own counter.
        return [
            item
            for item in before.changes(after, in_eager.__contains__)
            if item.label in in_eager or not isinstance(item.value, PythonValue)
        ]

    def _run_backward(
        self, backward: Backward, results: Named, first_node: int, around: Context
    ) -> Results:
        outputs = {label: each for label, each in results.items() if each.requires_grad}
        cotangents = _seeded(outputs) if backward.cotangents is None else backward.cotangents
        pairs = [(outputs[label], cotangents[label]) for label in outputs if label in cotangents]
        found, reaches_older_graph = _leaves_below([output for output, _ in pairs], first_node)
        leaves = self._named_leaves(found)
        earlier = {name: leaf.grad for name, leaf in leaves.items()}
        step: Message = {"label": "the backward", "line": backward.line}
        try:
            for leaf in leaves.values():
                leaf.grad = None
            with backward.modes.applied(), _failure_noted_in(step), around:
                torch.autograd.backward(
                    [output for output, _ in pairs],
                    # Autograd may keep a cotangent as a leaf's gradient, and then add to it.
                    [cotangent.clone() for _, cotangent in pairs],
                    retain_graph=reaches_older_graph,
                )
            items = [Item(_gradient_of(name), t.grad, "gradient") for name, t in leaves.items()]
        finally:
            for name, leaf in leaves.items():
                leaf.grad = earlier[name]
        return Results(step, [] if "failure" in step else items)

    def _named_leaves(self, found: list[torch.Tensor]) -> Named:
        arguments = self._with_stand_ins(lambda each: self._leaves[id(_base_of(each))])
        reachable = reachable_from(self._roots(arguments)).tensors
        named = {name: t for name, t in reachable.items() if t.is_leaf and t.requires_grad}
        known = set(map(id, named.values()))
        for leaf in found:
            if id(leaf) not in known:
                name = f"unnamed tensor {len(self._unnamed_leaves) + 1}"
                self._unnamed_leaves.setdefault(id(leaf), (name, leaf))
        return named | dict(self._unnamed_leaves.values())


def _gradient_of(name: str) -> str:
    return f"the gradient of {name}" if " " in name else f"{name}.grad"


def _is_computed(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.grad_fn is not None


def _base_of(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor that this one views, if a clone of that can be viewed in the same way."""
    base = tensor._base
    if base is None or not is_plain(base) or tensor.is_conj() or tensor.is_neg():
        return tensor
    keeps_strides = torch.empty_like(base, device="meta").stride() == base.stride()
    return base if keeps_strides and base.dtype == tensor.dtype else tensor


def _view_like(tensor: torch.Tensor, copy: torch.Tensor) -> torch.Tensor:
    """Returns the view of `copy` that `tensor` is of its base, so that arguments still overlap."""
    base = _base_of(tensor)
    if base is tensor:
        return copy
    offset = tensor.storage_offset() - base.storage_offset()
    return copy.as_strided(tensor.shape, tensor.stride(), offset)


@contextlib.contextmanager
def _failure_noted_in(step: Message) -> Iterator[None]:
    try:
        yield
        gpu.synchronize()
    except Exception as error:
        step["failure"] = describe_failure(error, user_code.main_file()) | {"own_check": False}


def _seeded(outputs: Named) -> Named:
    generator = torch.Generator().manual_seed(0)
    return {
        label: torch.randn(each.shape, generator=generator, device="cpu").to(
            each.device, each.dtype
        )
        if each.dim()
        else torch.ones_like(each)
        for label, each in outputs.items()
    }


def _leaves_below(outputs: list[torch.Tensor], first_node: int) -> tuple[list[torch.Tensor], bool]:
    """Returns the leaves whose gradients a backward pass from `outputs` would change.

    Also returns whether the pass would reach a node from before the call, which the user may still
    need.
    """
    leaves = [each for each in outputs if each.is_leaf]
    waiting, seen, reaches_older = [each.grad_fn for each in outputs], set(), False
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if hasattr(node, "variable"):
            leaves.append(node.variable)
        else:
            reaches_older = reaches_older or node._sequence_nr() < first_node
            waiting += [following for following, _ in node.next_functions]
    return leaves, reaches_older
