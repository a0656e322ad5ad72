"""How much noise of each kind an op gets on any device."""

import dataclasses
import functools

import torch

from gradiff_worker.float64.noise import table


@dataclasses.dataclass(frozen=True)
class Amounts:
    """The relative size of each kind of noise, for one op on one dtype."""

    # `operands` and `results` are drawn at random, once for each element and once for each row.
    operands: float = 0
    results: float = 0
    # `by_value` is a hash of each operand's and result's value, so equal elements stay equal.
    by_value: float = 0
    # `partials` goes on the operands, and stands for partial results held in a narrower dtype.
    partials: float = 0
    # `of_row` and `of_operand` are added to results, scaled by the row's mean magnitude and by the
    # first operand.
    of_row: float = 0
    of_operand: float = 0
    # `absolute` is added to results unscaled, for partial results that are float16 subnormals.
    absolute: float = 0
    # `of_peak` is a relative error for each row of a result, scaled by the largest element in that
    # row of the first operand.
    of_peak: float = 0
    # `of_row` treats a row as having at least the mean magnitude `least_row`.
    least_row: float = 0
    # With `keeps_zeros`, `of_row` leaves exact zeros alone, as masked or padded elements need.
    keeps_zeros: bool = True
    # With `blurs_infinities`, some runs swap infinity and NaN, as reordering the op's steps could.
    blurs_infinities: bool = False
    # With `truncates`, some runs cut a product's factors to TF32, an error that never averages out.
    truncates: bool = False
    # With `flushes`, some runs replace float32's subnormals by zero, in operands and results.
    flushes: bool = False


@functools.cache
def amounts_for(noise_class: str, dtype: torch.dtype) -> Amounts:
    """Returns a class's noise on any device. `gpu_amounts.widen` adds the noise of a GPU."""
    units = table.units_for(dtype)
    fields = table.noise_of(noise_class)
    for kind, value in fields.items():
        if isinstance(value, dict):
            fields[kind] = sum(count * units[unit] for unit, count in value.items())
    return Amounts(**fields)


def for_normalized(
    amounts: Amounts, weight: torch.Tensor | None, mean: torch.Tensor, inverse_std: torch.Tensor
) -> Amounts:
    """Scales a norm's noise by mean / deviation, which is how much it magnifies its mean's error.

    Noise on the operands does not produce that error in a short row.
    """
    gains = (mean.double() * inverse_std).abs().nan_to_num(0, 0)
    gain = float(gains.max()) if gains.numel() else 0
    # A norm turns a constant row into zeros, but the error from the row's mean remains.
    scale = (
        1 if weight is None or not weight.numel() else float(weight.abs().nan_to_num(0, 0).min())
    )
    return dataclasses.replace(
        amounts, of_row=amounts.of_row * max(1, gain), least_row=scale * min(1, gain)
    )
