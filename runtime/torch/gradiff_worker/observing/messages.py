"""Sends tensors to gradiff."""

from typing import Any

import torch

from gradiff_worker.observing.sampling import Sample
from gradiff_worker.observing.tensor_data import bytes_of, dense
from gradiff_worker.wire import Wire


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def send_tensor(
    wire: Wire, tensor: torch.Tensor | None, sample: Sample | None = None, **fields: Any
) -> None:
    """Sends all of a tensor's values, or only those at the elements in `sample`."""
    if tensor is None:
        wire.send({"type": "tensor", **fields})
        return
    values = payload = dense(tensor)
    if sample:
        has_eager = sample.eager is not None
        fields["sample"] = {
            "shape": list(values.shape),
            "suspects": sample.suspects,
            "has_eager": has_eager,
        }
        values = values.view(-1)[sample.indices]
        parts = [values, sample.eager, sample.indices]
        payload = torch.cat([part.view(torch.uint8) for part in parts if part is not None])
    fields.setdefault("dtype", _name(tensor.dtype))
    fields.update(
        stored_as=_name(values.dtype),
        shape=list(values.shape),
        requires_grad=tensor.requires_grad,
    )
    wire.send({"type": "tensor", **fields}, bytes_of(payload))


def send_float64_runs(
    wire: Wire, label: str, copies: torch.Tensor, unfollowed: str, sample: Sample | None = None
) -> None:
    """Sends `copies`, which holds a tensor's values in each float64 run, stacked along dim 0.

    `unfollowed` is empty, or names an op that the tensor depends on and whose rounding the float64
    runs could not simulate.
    """
    values = dense(copies)
    values = (values.flatten(1)[:, sample.indices] if sample else values).double().contiguous()
    wire.send({"type": "float64_runs", "label": label, "unfollowed": unfollowed}, bytes_of(values))
