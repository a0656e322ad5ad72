"""How much noise of each kind an op gets on any device."""

import dataclasses
import functools

import torch

# In units of the epsilon in which an op works: float32's, also for half-precision tensors.
_SUM_NOISE = 8
_FUNCTION_NOISE = 2


@dataclasses.dataclass(frozen=True)
class Amounts:
    """The relative size of each kind of noise, for one op on one dtype."""

    # Drawn for each element and row, on operands and on results.
    operands: float = 0
    results: float = 0
    # A function of the value, on both, so that equal elements stay equal.
    hashed: float = 0
    # Drawn for each element of operands, where partial results may be stored in a narrower dtype.
    narrow: float = 0
    # Added to results, relative to their row or to the first operand.
    of_row: float = 0
    of_operand: float = 0
    # Added to results, where partial results may be subnormals of a narrower dtype.
    absolute: float = 0
    # Relative to results, for each row, and times the largest element in that row of the operand.
    of_peak: float = 0
    # The least size that a row counts as having.
    least_row: float = 0
    # Whether an exact zero is structure, such as a masked or padded element, and gets no noise.
    keeps_zeros: bool = True
    # Whether the order of its steps decides if an infinity stays one or becomes NaN.
    blurs_infinities: bool = False
    # Whether some runs truncate the factors to TF32, which unlike `narrow` does not average out.
    truncates: bool = False
    # Whether some runs replace float32's subnormals by zero, in operands and results.
    flushes: bool = False


@functools.cache
def amounts_for(noise_class: str, dtype: torch.dtype) -> Amounts:
    """The noise on any device. `gpu_amounts.widen` adds what only a GPU has."""
    epsilon = torch.finfo(dtype).eps
    working = min(epsilon, torch.finfo(torch.float32).eps)
    summing, function = _SUM_NOISE * working, _FUNCTION_NOISE * working
    # Partial results of half-precision ops may be stored in half precision.
    stepwise = epsilon / 2 if epsilon > working else 0
    # Only float16's subnormals are large enough to be met.
    absolute = epsilon * torch.finfo(dtype).smallest_normal if dtype == torch.float16 else 0
    partial_sums = Amounts(summing, summing, narrow=stepwise, absolute=absolute)
    guarded = dataclasses.replace(partial_sums, of_row=function)
    fused = dataclasses.replace(guarded, blurs_infinities=True)
    return {
        "copy": Amounts(),
        "rounded": Amounts(hashed=epsilon if dtype == torch.float64 else 0),
        "accumulation": Amounts(narrow=epsilon),
        "function": Amounts(hashed=function),
        "stepwise": Amounts(hashed=function, narrow=stepwise, absolute=absolute),
        "cancelling": Amounts(hashed=function, of_operand=function),
        # Gelu's gradient multiplies the error of `1 - tanh**2` by a cubic of the input.
        "saturating": Amounts(hashed=function, of_operand=16 * function),
        "piecewise": Amounts(results=function, of_operand=2 * function + stepwise),
        "sum": Amounts(summing, summing),
        "product": Amounts(summing, summing),
        "biased_product": partial_sums,
        "convolution": partial_sums,
        # The logarithm of a sum near 1 may or may not come out as zero.
        "guarded": dataclasses.replace(guarded, keeps_zeros=False),
        "fused": fused,
        "norm": fused,
        # A fused kernel's backward gets the weights back as exp(score - logsumexp), and the
        # rounding of a large score does not cancel there as it does in a softmax.
        "attention_weights": dataclasses.replace(fused, of_peak=function),
    }[noise_class]


def for_normalized(
    amounts: Amounts, weight: torch.Tensor | None, mean: torch.Tensor, inverse_std: torch.Tensor
) -> Amounts:
    """A norm magnifies its mean's rounding, and in a short row no noise on the operands does so."""
    gains = (mean.double() * inverse_std).abs().nan_to_num(0, 0)
    gain = float(gains.max()) if gains.numel() else 0
    # A constant row becomes zeros, but the error of its mean stays as large.
    scale = (
        1 if weight is None or not weight.numel() else float(weight.abs().nan_to_num(0, 0).min())
    )
    return dataclasses.replace(
        amounts, of_row=amounts.of_row * max(1, gain), least_row=scale * min(1, gain)
    )
