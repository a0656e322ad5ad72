"""Saves all that a call may read or write, so that each replay starts from the same state."""

import collections
import contextlib
import functools
import random
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import torch

from gradiff_worker.float64.copies import without_repeats
from gradiff_worker.observing.tensor_data import dense, is_plain, same_bits
from gradiff_worker.observing.torch_state import get_random_state, set_random_state
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps.reachable import DATA_SET_BYTES, holds_state

# The search has limits, because a call's closure may lead to a whole data set. The modules that it
# has found by then are saved whole.
_MOST_OBJECTS = 200_000
_MOST_ITEMS = 10_000
_ABSENT = object()


class SavedState:
    """The tensors, containers, attributes and random generators that `roots` lead to.

    They are restored in place, so that a compiled function's guards still hold for them.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        # Every object that was found, by its id.
        self.objects: dict[int, Any] = {}
        # The global variables that the user's functions among those objects name.
        self.named_globals: list[tuple[dict[str, Any], str]] = []
        self.elements = 0
        self._restorers: list[Callable[[], object]] = []
        self._save_generators()
        waiting = collections.deque(roots)
        while waiting and len(self.objects) < _MOST_OBJECTS:
            waiting.extend(self._visit(waiting.popleft())[:_MOST_ITEMS])

    def restore(self) -> None:
        for restorer in self._restorers:
            restorer()

    def _visit(self, value: Any) -> list[Any]:
        """Saves an object unless it is saved already, and returns the objects that it refers to."""
        if id(value) in self.objects or issubclass(type(value), str | bytes | int | float):
            return []
        self.objects[id(value)] = value
        try:
            found = self._save(value)
        except ReferenceError:  # A weak proxy whose object is gone raises even in `isinstance`.
            del self.objects[id(value)]
            return []
        if isinstance(value, torch.nn.Module):
            own = (*value.parameters(False), *value.buffers(False), *value.children())
            found += [further for each in own for further in self._visit(each)]
        return found

    def _on_restore(self, function: Callable[..., object], *arguments: Any) -> None:
        self._restorers.append(functools.partial(function, *arguments))

    def _save_generators(self) -> None:
        self._on_restore(set_random_state, get_random_state())
        self._on_restore(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            self._on_restore(numpy.random.set_state, numpy.random.get_state())

    def _save(self, value: Any) -> list[Any]:
        numpy = sys.modules.get("numpy")
        if isinstance(value, torch.Tensor):
            return self._save_tensor(value)
        if isinstance(value, torch.Generator):
            self._on_restore(value.set_state, value.get_state())
        elif type(value) is random.Random:
            self._on_restore(value.setstate, value.getstate())
        elif numpy and isinstance(value, numpy.random.RandomState):
            self._on_restore(value.set_state, value.get_state(legacy=False))
        elif numpy and isinstance(value, numpy.random.Generator):
            self._on_restore(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif numpy and isinstance(value, numpy.ndarray):
            if value.flags.writeable and value.nbytes <= DATA_SET_BYTES:
                self._on_restore(numpy.copyto, value, value.copy())
        elif isinstance(value, dict):
            self._on_restore(_restore_dict, value, list(value.items()))
            return [*value.values(), *self._attributes(value)]
        elif isinstance(value, list | set | collections.deque):
            self._on_restore(_restore_collection, value, list(value))
            return list(value)
        elif isinstance(value, tuple):
            return list(value)
        elif isinstance(value, types.MethodType):
            return [value.__self__, value.__func__]
        elif isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        elif isinstance(value, types.FunctionType):
            return self._save_function(value)
        return self._attributes(value)

    def _attributes(self, value: Any) -> list[Any]:
        is_pytorchs = isinstance(value, torch.nn.Module | torch.optim.Optimizer)
        if not (is_pytorchs or holds_state(value)):
            return []
        if isinstance(value, type):
            return self._save_class(value)
        found = [vars(value)] if type(value).__dictoffset__ else []
        for base in type(value).__mro__:
            found.append(base)
            for slot in vars(base).values() if "__slots__" in vars(base) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):  # The slot may be unassigned.
                        found.append(slot.__get__(value))
                        self._on_restore(slot.__set__, value, found[-1])
        return found

    def _save_class(self, owner: type) -> list[Any]:
        # Python keeps its own data under names such as `__dict__` and `_abc_impl`.
        kept = {
            name: each
            for name, each in vars(owner).items()
            if isinstance(each, types.FunctionType) or not name.startswith(("__", "_abc_"))
        }
        self._on_restore(_restore_class, owner, kept)
        return [*kept.values(), *owner.__bases__]

    def _save_tensor(self, tensor: torch.Tensor) -> list[Any]:
        if torch.nn.parameter.is_lazy(tensor):
            return []
        if is_plain(tensor) and not tensor._is_zerotensor():
            self.elements += tensor.numel()
            memory = tensor.data
            if tensor.nbytes <= DATA_SET_BYTES or isinstance(tensor, torch.nn.Parameter):
                values = memory[without_repeats(memory)].clone()
                self._on_restore(_restore_values, tensor, memory, values)
        # A backward pass that the user has yet to run must not take the tensor for modified.
        if not tensor.is_inference():
            set_versions = torch._C._autograd._unsafe_set_version_counter
            self._on_restore(set_versions, (tensor,), (tensor._version,))
        # A wrapper subclass keeps its values in the tensors among its attributes.
        inner = [] if is_plain(tensor) else [vars(tensor)]
        if tensor.is_leaf:
            self._on_restore(_restore_leaf, tensor, tensor.requires_grad, tensor.grad)
        elif tensor.retains_grad:
            self._on_restore(setattr, tensor, "grad", tensor.grad)
        else:
            return inner
        return [tensor.grad, *inner]

    def _save_function(self, function: types.FunctionType) -> list[Any]:
        found = [vars(function).get("__wrapped__")]
        if not user_code.is_users(str(function.__globals__.get("__name__"))):
            return found
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The captured variable may be unassigned.
                found.append(cell.cell_contents)
                self._on_restore(setattr, cell, "cell_contents", cell.cell_contents)
        for name in dict.fromkeys(user_code.names_used_by(function.__code__)):
            if name in function.__globals__ and not name.startswith("__"):
                found.append(function.__globals__[name])
                self.named_globals.append((function.__globals__, name))
                self._on_restore(function.__globals__.__setitem__, name, found[-1])
        return [*found, function.__defaults__, vars(function)]


def _restore_dict(target: dict[Any, Any], items: list[tuple[Any, Any]]) -> None:
    if len(target) == len(items) and all(target.get(key, _ABSENT) is old for key, old in items):
        return
    target.clear()
    for key, value in items:
        target[key] = value


def _restore_class(owner: type, attributes: dict[str, Any]) -> None:
    for name, old in attributes.items():
        if vars(owner).get(name, _ABSENT) is not old:
            setattr(owner, name, old)


def _restore_collection(target: Any, items: list[Any]) -> None:
    if list(map(id, target)) != list(map(id, items)):
        target.clear()
        (target.update if isinstance(target, set) else target.extend)(items)


def _restore_values(tensor: torch.Tensor, memory: torch.Tensor, values: torch.Tensor) -> None:
    with torch.inference_mode(tensor.is_inference()):
        if not tensor.is_set_to(memory):
            tensor.data = memory
        # Memory that is unchanged is left alone, since it may be read-only, as a mapped file's is.
        now = memory[without_repeats(memory)]
        if not (torch.equal(now, values) or same_bits(dense(now), dense(values))):
            now.copy_(values)


def _restore_leaf(tensor: torch.Tensor, requires_grad: bool, grad: torch.Tensor | None) -> None:
    if not tensor.is_leaf and not tensor._is_view():
        tensor.detach_()
    if tensor.is_leaf:
        tensor.requires_grad_(requires_grad).grad = grad
