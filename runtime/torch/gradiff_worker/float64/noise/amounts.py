"""How much noise of each kind an op gets on any device."""

import dataclasses
import functools

import torch

from gradiff_worker.float64.noise import table


@dataclasses.dataclass(frozen=True)
class Amounts:
    """The relative size of each kind of noise, for one op on one dtype."""

    # Drawn for each element and row, on operands and on results.
    operands: float = 0
    results: float = 0
    # A function of the value, on both, so that equal elements stay equal.
    by_value: float = 0
    # Drawn for each element of operands, where partial results may be stored in a narrower dtype.
    partials: float = 0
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
