"""Four custom ops. See docs/custom-ops.md.

MY_OPS_FAULTS plants faults for gradiff to find. It takes any of "strides,write,ties".
"""

import os

import torch
from torch import Tensor
from torch.library import custom_op

FAULTS = os.environ.get("MY_OPS_FAULTS", "").split(",")


def save_inputs(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


@custom_op("my_ops::swish", mutates_args=())
def swish(x: Tensor) -> Tensor:
    return x * x.sigmoid()


@swish.register_fake
def _(x):
    # The real result has the layout of `x`, which need not be contiguous.
    return x.new_empty(x.shape) if "strides" in FAULTS else torch.empty_like(x)


def swish_backward(ctx, grad):
    (x,) = ctx.saved_tensors
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


swish.register_autograd(swish_backward, setup_context=save_inputs)


@custom_op("my_ops::clipped_total", mutates_args=())
def clipped_total(x: Tensor, limit: float) -> Tensor:
    clipped = x.clamp_(max=limit) if "write" in FAULTS else x.clamp(max=limit)
    return clipped.sum()


clipped_total.register_fake(lambda x, limit: x.new_empty(()))


@custom_op("my_ops::larger", mutates_args=())
def larger(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a, b).contiguous()


larger.register_fake(lambda a, b: a.new_empty(a.shape))


def larger_backward(ctx, grad):
    a, b = ctx.saved_tensors
    return grad * (a >= b), grad * (b >= a if "ties" in FAULTS else b > a)


larger.register_autograd(larger_backward, setup_context=save_inputs)


@custom_op("my_ops::add_rows_", mutates_args=["table"])
def add_rows_(table: Tensor, rows: Tensor, values: Tensor) -> None:
    table.index_add_(0, rows, values)


def add_rows_samples(device):
    for dtype in (torch.float32, torch.bfloat16):
        for count, width in ((1, 4), (3, 8), (5, 17)):
            table = torch.randn(6, width, dtype=dtype, device=device)
            rows = torch.randperm(6, device=device)[:count]
            yield table, rows, torch.randn(count, width, dtype=dtype, device=device)


# The other ops' arguments are guessed from their schemas.
gradiff_samples = {"my_ops::add_rows_": add_rows_samples}
