"""Lists the tensors and Python values that a script's compiled call returned or changed."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from gradiff_worker.observing import gpu
from gradiff_worker.observing.sampling import is_large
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
    # Whether the tensor, once reported, is overwritten with its value from the script's first eager
    # run, so that rounding differences do not carry over into the rest of the script.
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
        """Returns the tensors and Python values that a compiled call changed since the snapshot.

        `changed_in_eager(label)` says whether the call changed that value in the script's first
        eager run, and is None during that run. Such a value is returned even if it is unchanged
        now, so that the oracle notices when compiled code omits a write.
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
            # Compiled code need not bump a tensor's `_version` when eager does. So only the
            # script's first eager run uses `_version` to find writes, and later runs reuse what it
            # found.
            if changed_in_eager:
                written, got_grad = changed_in_eager(label), changed_in_eager(grad_label)
            else:
                written = old is None or old.is_touched(tensor)
                got_grad = old is not None and old.has_new_grad(tensor)
            if written or (old and not gpu.is_replayed_output(tensor) and old.has_changed(tensor)):
                items.append(Item(label, tensor, is_array=name in after.arrays))
            if got_grad:
                items.append(Item(grad_label, tensor.grad, "gradient"))
        # Tensors that the call wrote are reset to their values from the eager run only if the call
        # updated a parameter, as an optimizer does. Otherwise a backward pass that is still to come
        # may need them as they are. Gradients are always reset.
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
            # A name that did not exist before the call counts as changed only in the script's first
            # eager run. In a compiled run, a new global may be one that Dynamo added, and a new
            # entry in a list or dict already shows as a change of that container.
            changed = not python_values.are_equal(old, value) if old else not changed_in_eager
            in_eager = changed_in_eager is None or changed_in_eager(label)
            # `_tensor_changes` reports tensors, so they are skipped here. The exception is a name
            # that holds a tensor now but that the eager run did not report.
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
        """Whether the tensor's values differ from those in the snapshot.

        This finds writes that do not bump `_version`, such as writes through `tensor.data`.
        """
        if self._contents is None or not is_plain(tensor):
            return False
        return not same_bits(self._contents, _contents(tensor))

    def has_new_grad(self, tensor: torch.Tensor) -> bool:
        return keeps_grad(tensor) and _identity(tensor.grad) != self._grad_identity


def _contents(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a copy of the tensor's values, or a checksum of a parameter or large tensor."""
    if not ((keeps_grad(tensor) or is_large(tensor)) and tensor.is_floating_point()):
        return dense(tensor).clone()
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    values = tensor.detach().resolve_neg().view(bits)
    # `sum` first widens its operand to int64, which is much quicker in parts that fit in the cache.
    parts = values.view(-1).split(1 << 18) if values.is_contiguous() and values.is_cpu else [values]
    return torch.stack([part.sum() for part in parts]).sum().cpu()


def _identity(tensor: torch.Tensor | None) -> tuple[int, int]:
    if tensor is None:
        return 0, 0
    # A tensor is identified by its data's address where possible. `id()` would not do, because
    # gradiff may get a new tensor object each time it reads a NumPy array or a tensor subclass.
    has_address = is_plain(tensor) and tensor.numel() and not tensor._is_zerotensor()
    where = tensor.data_ptr() if has_address else id(tensor)
    return where, 0 if tensor.is_inference() else tensor._version
