"""Lists what a compiled call returned, and what the call changed, as items to compare."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from gradiff_worker.observing import gpu
from gradiff_worker.observing.tensor_data import dense, find_aliases, is_plain, same_bits
from gradiff_worker.scripts.steps import python_values
from gradiff_worker.scripts.steps.python_values import PythonValue
from gradiff_worker.scripts.steps.reachable import DATA_SET_BYTES, Named, Reachable


@dataclasses.dataclass
class Item:
    """A tensor or Python value that gradiff compares between the eager and the compiled run."""

    label: str
    value: torch.Tensor | PythonValue | None
    role: str = "value"
    aliases: str = ""
    # Whether the tensor is set to the first eager run's value once it has been reported.
    is_restored: bool = False
    # Whether the value is a NumPy array, whose rounding the float64 runs cannot follow.
    is_array: bool = False


def keeps_grad(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and bool(
        tensor.retains_grad or (tensor.is_leaf and tensor.requires_grad)
    )


def results(returned: Reachable, arguments: Named) -> list[Item]:
    aliases = find_aliases([*arguments.items(), *returned.tensors.items()])
    items = [
        Item(name, tensor, aliases=aliases.get(name, ""), is_array=name in returned.arrays)
        for name, tensor in returned.tensors.items()
    ]
    if forward_ad._current_level >= 0:
        items += [
            Item(f"the tangent of {name}", forward_ad.unpack_dual(tensor).tangent, "gradient")
            for name, tensor in returned.tensors.items()
            if is_plain(tensor)
        ]
    return items + [
        Item(name, None if value.key == "None" and value.source is None else value)
        for name, value in returned.values.items()
        if value is not python_values.TENSOR
    ]


class Snapshot:
    """Remembers a script's tensors and values before a call, to find out what the call changes."""

    def __init__(self, before: Reachable) -> None:
        self._tensors = {name: _TensorSnapshot(tensor) for name, tensor in before.tensors.items()}
        self._values = before.values

    def changes(
        self, after: Reachable, changed_in_eager: Callable[[str], bool] | None
    ) -> list[Item]:
        """Returns the items that the call changed.

        `changed_in_eager` says whether the first eager run reported a label, and is None during
        that run. Later runs report every such label too, so that a lost write shows.
        """
        return [
            *self._tensor_changes(after, changed_in_eager),
            *self._value_changes(after, changed_in_eager),
        ]

    def _tensor_changes(
        self, after: Reachable, changed_in_eager: Callable[[str], bool] | None
    ) -> list[Item]:
        items = []
        for name, tensor in after.tensors.items():
            old = self._tensors.get(name)
            label, grad_label = f"{name} after the call", f"{name}.grad after the call"
            # Compiled code need not update version counters as eager does, so the first eager run
            # decides which tensors count as written.
            if changed_in_eager:
                written, got_grad = changed_in_eager(label), changed_in_eager(grad_label)
            else:
                written = old is None or old.is_touched(tensor)
                got_grad = old is not None and old.has_new_grad(tensor)
            if written or (old and not gpu.is_replayed_output(tensor) and old.has_changed(tensor)):
                items.append(Item(label, tensor, is_array=name in after.arrays))
            if got_grad:
                items.append(Item(grad_label, tensor.grad, "gradient"))
        # Written tensors are restored to eager's values only if the call updated a parameter.
        # Otherwise a backward pass that has saved those tensors may still be pending.
        stepped = any(item.role == "value" and keeps_grad(item.value) for item in items)
        return [
            dataclasses.replace(item, is_restored=stepped or item.role == "gradient")
            for item in items
        ]

    def _value_changes(
        self, after: Reachable, changed_in_eager: Callable[[str], bool] | None
    ) -> list[Item]:
        items = []
        for name, value in after.values.items():
            label, old = f"{name} after the call", self._values.get(name)
            # Only the first eager run reports new names. An entry that only compiled code adds
            # still shows as a change in its container, and a new global may be one of Dynamo's own.
            changed = not python_values.are_equal(old, value) if old else not changed_in_eager
            in_eager = changed_in_eager is None or changed_in_eager(label)
            # If the name holds a tensor in eager too, `_tensor_changes` reports it.
            if value is python_values.TENSOR and in_eager:
                continue
            if changed or (changed_in_eager and in_eager):
                items.append(Item(label, value, "variable" if name in after.roots else "state"))
        return items


class _TensorSnapshot:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._identity = _identity(tensor)
        self._grad = tensor.grad if keeps_grad(tensor) else None
        self._grad_identity = _identity(self._grad)
        is_watched = is_plain(tensor) and tensor.nbytes <= DATA_SET_BYTES
        self._contents = _contents(tensor) if is_watched else None

    def is_touched(self, tensor: torch.Tensor) -> bool:
        return _identity(tensor) != self._identity

    def has_changed(self, tensor: torch.Tensor) -> bool:
        """Compares contents, to find writes that leave the version alone, such as via `data`."""
        if self._contents is None or not is_plain(tensor):
            return False
        return not same_bits(self._contents, _contents(tensor))

    def has_new_grad(self, tensor: torch.Tensor) -> bool:
        return keeps_grad(tensor) and _identity(tensor.grad) != self._grad_identity


def _contents(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a copy of the tensor's values, or a checksum for a parameter to save memory."""
    if not (keeps_grad(tensor) and tensor.is_floating_point()):
        return dense(tensor).clone()
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    return tensor.detach().resolve_neg().view(bits).sum().cpu()


def _identity(tensor: torch.Tensor | None) -> tuple[int, int]:
    if tensor is None:
        return 0, 0
    # A tensor is identified by its address where possible, because every visit to a NumPy array or
    # a wrapper subclass makes a new tensor object on the same memory.
    has_address = is_plain(tensor) and tensor.numel() and not tensor._is_zerotensor()
    where = tensor.data_ptr() if has_address else id(tensor)
    return where, 0 if tensor.is_inference() else tensor._version
