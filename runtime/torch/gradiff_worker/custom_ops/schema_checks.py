"""Compares what a custom op does with what its schema and its fake kernel tell the compiler.

Each check returns a sentence that says what is wrong, or "" if it sees nothing wrong.
"""

import contextlib
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_map_only

from gradiff_worker.custom_ops.calls import Call, copied, tensors_of


def check_writes(call: Call) -> str:
    def memory_of(tensor: torch.Tensor) -> torch.Tensor:
        empty = torch.empty(0, dtype=torch.uint8, device=tensor.device)
        return empty.set_(tensor.untyped_storage())

    arguments = copied(call.arguments)
    with contextlib.suppress(Exception):
        call.run(arguments)
    for name in sorted(arguments.keys() - call.written()):
        pairs = zip(tensors_of(call.arguments[name]), tensors_of(arguments[name]), strict=True)
        for old, new in pairs:
            has_same_layout = (old.shape, old.stride()) == (new.shape, new.stride())
            if not (has_same_layout and memory_of(old).equal(memory_of(new))):
                return f"{call.op.name()} writes to its argument `{name}` without declaring that"
    return ""


def check_aliases(call: Call) -> str:
    if any(result.alias_info for result in call.op._schema.returns):
        return ""
    arguments = copied(call.arguments)
    try:
        results = tensors_of(call.run(arguments))
    except Exception as error:
        # `torch.library.custom_op` notices a shared result by itself, and raises this.
        if "may not alias any inputs" not in str(error):
            return ""
        return f"{call.op.name()} returns memory that an argument or another result also uses"
    owners = {f"its argument `{name}`": tensors_of(value) for name, value in arguments.items()}
    for index, result in enumerate(results):
        for owner, tensors in (owners | {"an earlier result": results[:index]}).items():
            if result.numel() and any(torch._C._is_alias_of(result, each) for each in tensors):
                return f"{call.op.name()} returns memory of {owner} without declaring that"
    return ""


def check_fake(call: Call) -> str:
    try:
        real = tensors_of(call.run(copied(call.arguments)))
    except Exception:
        return ""
    operands = ", ".join(
        f"`{name}` of {tensor.dtype} {list(tensor.shape)} with strides {list(tensor.stride())}"
        for name, value in call.arguments.items()
        for tensor in tensors_of(value)
    )
    given = f"given {operands}" + (" under autocast" if call.autocast else "")
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
    arguments = tree_map_only(torch.Tensor, mode.from_tensor, call.arguments)
    try:
        with mode:
            fake = tensors_of(call.run(arguments))
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        return f"{call.op.name()} fails on fake tensors, {given}: {reason}"
    pairs = [("the number of results", len(fake), len(real))]
    for faked, result in zip(fake, real, strict=False):
        pairs += _comparable_properties(faked, result)
    for what, claimed, actual in pairs:
        if claimed != actual:
            return (
                f"the fake kernel of {call.op.name()} gives {what} {claimed}, but the op gives "
                f"{actual}, {given}"
            )
    return ""


def _comparable_properties(fake: torch.Tensor, real: torch.Tensor) -> list[tuple[str, Any, Any]]:
    pairs: list[tuple[str, Any, Any]] = [
        ("the dtype", fake.dtype, real.dtype),
        ("the device", fake.device.type, real.device.type),
    ]
    # A fake kernel may leave open a size that depends on the data.
    if not all(isinstance(size, int) for size in fake.shape):
        return [*pairs, ("the rank", fake.dim(), real.dim())]
    pairs.append(("the shape", list(fake.shape), list(real.shape)))
    # A stride means nothing in an empty tensor, or along a dim of size 1.
    strides = zip(real.shape, fake.stride(), real.stride(), strict=False)
    if real.numel() and any(size > 1 and claimed != actual for size, claimed, actual in strides):
        pairs.append(("the strides", list(fake.stride()), list(real.stride())))
    return pairs
