"""Finds the tensors and Python values that a script can reach, and names them alike in each run."""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch._C import _functorch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from gradiff_worker.observing import gpu
from gradiff_worker.observing.tensor_data import is_plain
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps import python_values
from gradiff_worker.scripts.steps.python_values import SEQUENCES, PythonValue

# A tensor larger than this is taken for a data set. It is not copied to detect writes, and it is
# not compared at the end of the script.
DATA_SET_BYTES = 128 << 20
_DEEPEST = 5
_MOST_ITEMS = 1000
# When gradiff looks for tensors inside one of a script's variables, it stops descending after this
# many values, because the variable may hold a whole data set.
_MOST_VALUES = 100_000
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"}
# These keys of an optimizer's `param_groups` are not compared between eager and compiled runs.
# Dynamo may change them, and the parameters are compared separately.
_GROUP_INTERNALS = ("params", "capturable", "foreach")
_LIBRARY_TYPES_WITH_STATE = (
    argparse.Namespace,
    types.SimpleNamespace,
    torch.amp.GradScaler,
    torch.distributions.Distribution,
    torch.optim.lr_scheduler.LRScheduler,
)

Named = dict[str, torch.Tensor]
Children = Iterator[tuple[str, Any]]


@dataclasses.dataclass
class Reachable:
    tensors: Named = dataclasses.field(default_factory=dict)
    values: dict[str, PythonValue] = dataclasses.field(default_factory=dict)
    # The keys of `values` that name a variable itself, such as `x`, and not a part like `x[0]`.
    roots: set[str] = dataclasses.field(default_factory=set)
    # The keys of `tensors` whose tensors were made from the script's NumPy arrays.
    arrays: set[str] = dataclasses.field(default_factory=set)
    # The class names of any tensors that were found but whose values gradiff cannot read.
    unreadable: list[str] = dataclasses.field(default_factory=list)


def reachable_from(roots: Iterable[tuple[str, Any]], *, once: bool = True) -> Reachable:
    """Returns the tensors and Python values inside the (name, value) pairs in `roots`.

    Each is named by its path, such as `model.fc.weight`. With `once`, an object that several paths
    lead to is listed under the first path only.
    """
    walk = _Walk(once)
    for name, value in roots:
        walk.from_root(name, value)
    return walk.found


class _Walk:
    def __init__(self, once: bool) -> None:
        self.found = Reachable()
        self._once = once
        # Visited objects are kept alive, so that Python cannot reuse the id of a temporary one.
        self._seen: dict[int, Any] = {}
        self._roots: dict[str, list[Any]] = {}
        self._budget = 0

    def from_root(self, name: str, value: Any) -> None:
        self._budget = _MOST_VALUES
        # Two functions on the stack may each have a local `x`. The second is then named `x#2`.
        same_name = self._roots.setdefault(name, [])
        if any(value is other for other in same_name):
            return
        same_name.append(value)
        name += f"#{len(same_name)}" if len(same_name) > 1 else ""
        self.found.roots.add(name)
        self._visit(name, value, 0)

    def _visit(self, name: str, value: Any, depth: int) -> None:
        self._budget -= 1
        if issubclass(type(value), torch.Tensor):
            self.found.values.setdefault(name, python_values.TENSOR)
            if id(value) not in self._seen or not self._once:
                self._seen[id(value)] = value
                self._visit_tensor(name, value)
            return
        # A weak proxy whose object is gone raises even in `isinstance`.
        with contextlib.suppress(ReferenceError):
            self._visit_python(name, value, depth)

    def _visit_python(self, name: str, value: Any, depth: int) -> None:
        if scalar := python_values.of_scalar(value):
            self.found.values.setdefault(name, scalar)
        elif python_values.is_numpy(value, "ndarray"):
            self._visit_array(name, value)
        elif depth < _DEEPEST and id(value) not in self._seen and self._budget > 0:
            self._visit_children(name, value, depth)

    def _visit_children(self, name: str, value: Any, depth: int) -> None:
        self._seen[id(value)] = value
        value = unwrapped(value)
        children = list(_children(value))
        if not isinstance(value, types.FunctionType | types.ModuleType):
            attributes = [suffix[1:] for suffix, _ in children if suffix.startswith(".")]
            summary = python_values.of_container(value)
            self.found.values.setdefault(
                name, summary or python_values.of_object(value, attributes)
            )
        for suffix, child in children:
            # A submodule does not count towards the limit on nesting depth, so that the parameters
            # of a deeply nested model are all found.
            is_submodule = issubclass(type(child), torch.nn.Module) and suffix.startswith(".")
            self._visit(name + suffix, child, depth + (not is_submodule))
        # A tuple is never remembered as visited. Two equal tuples may be one object in eager and
        # two when compiled, and both runs must list the same names.
        if not self._once or isinstance(value, tuple):
            self._seen.pop(id(value), None)

    def _visit_tensor(self, name: str, tensor: torch.Tensor) -> None:
        tensor = without_transforms(tensor)
        if is_traceable_wrapper_subclass(tensor):
            for part in tensor.__tensor_flatten__()[0]:
                self._visit(f"{name}.{part}", getattr(tensor, part), 0)
            if tensor.is_leaf and tensor.grad is not None:
                self._visit(f"{name}.grad", tensor.grad, 0)
        elif tensor.is_nested:
            for index, part in enumerate(tensor.unbind()):
                self._visit(f"{name}[{index}]", part, 0)
        elif (
            tensor.layout != torch.strided
            and tensor.numel() * tensor.element_size() > DATA_SET_BYTES
        ):
            # A sparse tensor is normally compared in its dense form. When that form would be too
            # large, only the stored values are compared.
            stored = tensor._values() if tensor.is_sparse else tensor.values()
            self._visit(f"{name}.values()", stored, 0)
        elif tensor.layout != torch.strided or tensor.is_quantized or is_plain(tensor):
            if not gpu.is_overwritten(tensor):
                self.found.tensors.setdefault(name, tensor)
        elif not tensor.is_meta:
            self.found.unreadable.append(type(tensor).__name__)

    def _visit_array(self, name: str, array: Any) -> None:
        # NumPy arrays of strings or objects are skipped, because PyTorch has no dtype for them. An
        # array that a compiled call returned is copied. One in the script's variables (`_once` is
        # set) is not, because it may be a whole data set.
        with contextlib.suppress(TypeError, ValueError):
            source = array if self._once else array.copy()
            self.found.tensors.setdefault(name, torch.from_numpy(source))
            self.found.arrays.add(name)


def without_transforms(tensor: torch.Tensor) -> torch.Tensor:
    """Unwraps a tensor from `vmap`, `grad` and `jvp`, and moves any batch dims to the front."""
    batch_dims = []
    while _functorch.is_functorch_wrapped_tensor(tensor):
        if _functorch.is_batchedtensor(tensor):
            batch_dims.append(_functorch.maybe_get_bdim(tensor))
        tensor = _functorch.get_unwrapped(tensor)
    for done, dim in enumerate(reversed(batch_dims)):
        tensor = tensor.movedim(done + dim, done)
    return tensor


def unwrapped(value: Any) -> Any:
    """Returns the object behind a method, a decorated function or a compiled module."""
    # `isinstance` would raise for a weak proxy whose object is gone.
    kind = type(value)
    if kind is types.MethodType:
        return unwrapped(value.__self__)
    if kind is types.FunctionType and hasattr(value, "__wrapped__"):
        return unwrapped(value.__wrapped__)
    return value._modules.get("_orig_mod", value) if issubclass(kind, torch.nn.Module) else value


def _children(value: Any) -> Children:
    if isinstance(value, torch.nn.Module):
        for table in (value._parameters, value._buffers, value._modules):
            yield from ((f".{name}", item) for name, item in table.items())
        yield from _attributes(value, _MODULE_INTERNALS)
    elif isinstance(value, torch.optim.Optimizer):
        yield from _of_optimizer(value)
    elif isinstance(value, dict):
        for index, (key, item) in enumerate(list(value.items())[:_MOST_ITEMS]):
            yield f"[{key!r}]" if python_values.is_stable_key(key) else f"[key {index}]", item
    elif isinstance(value, SEQUENCES):
        # Only the start and the end of a long sequence are examined. The end is included because
        # that is where a script usually adds elements.
        half, size = _MOST_ITEMS // 2, len(value)
        indices = itertools.chain(range(min(half, size)), range(max(half, size - half), size))
        yield from ((f"[{index}]", value[index]) for index in indices)
    elif isinstance(value, types.FunctionType):
        yield from _captured(value)
    elif isinstance(value, functools.partial):
        yield from ((f".{name}", getattr(value, name)) for name in ("func", "args", "keywords"))
    elif holds_state(value):
        yield from _attributes(value)


def _of_optimizer(optimizer: torch.optim.Optimizer) -> Children:
    groups = optimizer.param_groups
    for index, parameter in enumerate(p for group in groups for p in group["params"]):
        yield f".params[{index}]", parameter
        # An empty optimizer state is treated like a missing one. For a parameter without a
        # gradient, Dynamo may create an empty state where eager creates none.
        yield f".state[{index}]", optimizer.state.get(parameter) or None
    for index, group in enumerate(groups):
        yield f".param_groups[{index}]", {k: group[k] for k in group if k not in _GROUP_INTERNALS}


def _captured(function: types.FunctionType) -> Children:
    if not user_code.is_users(str(function.__module__)):
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The captured variable may be unassigned.
            yield f".{name}", cell.cell_contents
    yield from _attributes(function)


def holds_state(value: Any) -> bool:
    """Whether the object's attributes should be compared between eager and compiled runs.

    Those of the user's own objects should. Those of most objects from PyTorch or the standard
    library, such as a logger or a lock, should not.
    """
    if isinstance(value, type):
        return user_code.is_users(str(value.__module__))
    if isinstance(value, _LIBRARY_TYPES_WITH_STATE):
        return True
    package = str(type(value).__module__).partition(".")[0]
    is_library = package in sys.stdlib_module_names or package in ("torch", "gradiff_worker")
    return package == "__main__" or not (is_library or isinstance(value, types.ModuleType))


def _attributes(value: Any, hidden: frozenset[str] = frozenset()) -> Children:
    owner = value if isinstance(value, type | types.FunctionType) else type(value)
    is_users = user_code.is_users(str(owner.__module__))
    found = dict(vars(value)) if isinstance(value, type) or type(value).__dictoffset__ else {}
    for name, slot in (item for base in type(value).__mro__ for item in vars(base).items()):
        if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
            with contextlib.suppress(AttributeError):  # The slot may be unassigned.
                found[name] = slot.__get__(value)
    for name, item in found.items():
        # Private attributes of a library's objects, and attributes that Dynamo adds, may rightly
        # differ under compilation.
        is_private = name.startswith("_") and not is_users and not isinstance(item, torch.Tensor)
        is_dynamos = name.startswith("__") or "dynamo" in name or name == "_is_torch_compile"
        if not (name in hidden or is_private or is_dynamos):
            yield f".{name}", item
