"""Sends tensors to gradiff."""

from typing import Any

import torch

from gradiff_worker.observing.tensor_data import bytes_of, dense
from gradiff_worker.wire import Wire


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def send_tensor(wire: Wire, tensor: torch.Tensor | None, **fields: Any) -> None:
    if tensor is None:
        wire.send({"type": "tensor", **fields})
        return
    values = dense(tensor)
    fields.setdefault("dtype", _name(tensor.dtype))
    fields.update(
        stored_as=_name(values.dtype),
        shape=list(values.shape),
        requires_grad=tensor.requires_grad,
    )
    wire.send({"type": "tensor", **fields}, bytes_of(values))


def send_float64_runs(wire: Wire, label: str, copies: torch.Tensor, unfollowed: str) -> None:
    """Sends `copies`, which holds a tensor's values in each float64 run, stacked along dim 0.

    `unfollowed` is empty, or names an op that the tensor depends on and whose rounding the float64
    runs could not simulate.
    """
    values = dense(copies).double()
    wire.send({"type": "float64_runs", "label": label, "unfollowed": unfollowed}, bytes_of(values))
