"""Records the calls of custom ops in an eager run, so that each can be repeated and checked."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def tensors_of(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def copied(value: Any) -> Any:
    """Copies each tensor in `value` to memory of its own, with the same strides."""

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage().clone()
        empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    return tree_map_only(torch.Tensor, copy, value)


@dataclasses.dataclass
class Call:
    op: Any
    # The arguments by their names in the op's schema.
    arguments: dict[str, Any]
    # The device type and dtype of the autocast that was on, if any.
    autocast: tuple[str, torch.dtype] | None = None

    def run(self, arguments: dict[str, Any]) -> Any:
        with torch.autocast(*self.autocast) if self.autocast else contextlib.nullcontext():
            return self.op(**arguments)

    def written(self) -> list[str]:
        """Names the arguments that the op declares as written to."""
        declared = self.op._schema.arguments
        return [each.name for each in declared if each.alias_info and each.alias_info.is_write]


def bind(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs


def record_calls(run: Callable[[], Any], op_names: list[str]) -> list[Call]:
    calls = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            op = func
            if isinstance(op, torch._ops.OpOverloadPacket):
                op = getattr(
                    op, torch._C._jit_resolve_packet(op._qualified_op_name, *args, **kwargs)
                )
            if isinstance(op, torch._ops.OpOverload) and op.name() in op_names:
                call = Call(op, copied(bind(op, args, kwargs)))
                for device in {tensor.device.type for tensor in tensors_of(call.arguments)}:
                    if torch.is_autocast_enabled(device):
                        call.autocast = (device, torch.get_autocast_dtype(device))
                calls.append(call)
            return func(*args, **kwargs)

    # A faulty op may make the run raise, and the calls up to there still show the fault.
    with contextlib.suppress(Exception), Recorder():
        run()
    return calls
