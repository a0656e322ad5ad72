"""Chooses the sizes of the simulated rounding errors for one call of an op."""

import dataclasses
import re

import torch

from gradiff_worker.float64.noise import scatter
from gradiff_worker.float64.noise.amounts import (
    Amounts,
    amounts_for,
    for_interpolated,
    for_long_sum,
    for_norm_gradient,
    for_normalized,
    for_scattered_sum,
)
from gradiff_worker.float64.op_call import OpCall

_INTERPOLATING = re.compile(r"_?upsample_(linear|bilinear|trilinear|bicubic)|grid_sampler")


def for_call(
    call: OpCall, noise_class: str, dtype: torch.dtype, cast_from: torch.dtype | None
) -> Amounts:
    """`cast_from` is the dtype that the previous op converted from, if that op was a cast."""
    amounts = amounts_for(noise_class, dtype)
    if call.traits.name == "_softmax_backward_data" and cast_from in (torch.half, torch.bfloat16):
        # Inductor may replace a float32 softmax between half-precision products by fused attention,
        # whose backward takes the sum over each row from its output in half precision.
        return dataclasses.replace(amounts, partials=amounts_for(noise_class, cast_from).partials)
    if not amounts.partials:
        return amounts
    return for_scattered_sum(amounts, scatter.most_terms(call.traits.name, call.named))


def for_result(call: OpCall, index: int, noise_class: str, amounts: Amounts) -> Amounts:
    if call.traits.name.endswith("_norm_backward") and index == 0 and call.operands[0].numel():
        mean = call.named.get("mean", call.named.get("save_mean"))
        rstd = call.named.get("rstd", call.named.get("save_invstd"))
        if mean is not None and rstd is not None and rstd.numel():
            weight = call.named.get("weight")
            amounts = for_norm_gradient(amounts, call.operands[0], weight, mean, rstd)
    if _INTERPOLATING.match(call.traits.name) and call.operands[0].numel():
        # A forward interpolates in its operand, and a backward spreads a gradient over its result.
        grid = call.results[index] if call.traits.name.endswith("_backward") else call.operands[0]
        amounts = for_interpolated(amounts, call.operands[0], max(grid.shape[2:]))
    if noise_class in ("sum", "fused") and call.operands and call.results[index].numel():
        terms = call.operands[0].numel() // call.results[index].numel()
        return for_long_sum(amounts, terms, call.results[index].dtype.to_real())
    if noise_class != "norm":
        return amounts
    if index == 0:
        return for_normalized(amounts, call.named.get("weight"), *call.results[1:3])
    # A normalization's later results are its means and inverse standard deviations. They get no
    # noise that scales with neighbouring elements, because each comes from separate inputs.
    return dataclasses.replace(amounts, of_row=0)


def for_rounded_result(noise_class: str, dtype: torch.dtype) -> Amounts:
    """Returns the noise for the result of an op that was repeated in eager's dtypes, not float64.

    Every run rounds such a result in the same way, so a random error of one epsilon stands in for
    another kernel's rounding. An op that only moves values gets none.
    """
    return Amounts(results=0 if noise_class == "copy" else torch.finfo(dtype).eps)
