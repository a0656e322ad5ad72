"""Computes how much simulated rounding error ("noise") an op gets in the float64 runs."""

import dataclasses
import functools
import math

import torch

from gradiff_worker.float64.noise import table


@dataclasses.dataclass(frozen=True)
class Amounts:
    """The size of each kind of simulated rounding error ("noise"), for one op on one dtype."""

    # The sizes of the random relative errors that the op's operands and its results get. Each error
    # is the sum of one draw for the element and one that is shared along the last dim.
    operands: float = 0
    results: float = 0
    # The size of a relative error on operands and results that is derived from a hash of each
    # element's value, so that equal elements get equal errors and stay equal.
    by_value: float = 0
    # The size of a relative error on the operands that imitates a kernel which rounds its
    # intermediate results to a low precision, such as float16 or TF32.
    partials: float = 0
    # The sizes of two random errors that are added to each element of a result. `of_row` is
    # multiplied by the result's mean magnitude along its last dim, and `of_operand` by the
    # corresponding element of the op's first operand.
    of_row: float = 0
    of_operand: float = 0
    # As `of_operand`, but one draw is shared by all elements, so it does not average out in a sum.
    shared_of_operand: float = 0
    # The size of an absolute error that is added to each nonzero element of a result. It imitates
    # intermediate results that lose digits because they are subnormal in float16.
    absolute: float = 0
    # The size of a relative error that all of a result's elements along the last dim share. It is
    # multiplied by the first operand's maximum along that dim, such as softmax's largest score.
    of_peak: float = 0
    # The error `of_row` is proportional to a result's mean magnitude along its last dim. This is a
    # lower limit on that mean, so that a result near zero still gets some error.
    least_row: float = 0
    # Whether elements that are exactly zero, as masked or padded ones are, are spared the random
    # error that `of_row` adds to a result.
    keeps_zeros: bool = True
    # Whether a float64 run may turn an infinite result into NaN, or NaN into an infinity. A kernel
    # that does the op's arithmetic in another order could do either.
    blurs_infinities: bool = False
    # Whether one float64 run in four truncates the inputs of a matrix product or convolution to
    # TF32. Truncation always errs towards zero, so it does not average out as random noise does.
    truncates: bool = False
    # Whether one float64 run in four replaces operands and results that are subnormal in float32 by
    # zero, as some GPU kernels do.
    flushes: bool = False


@functools.cache
def amounts_for(noise_class: str, dtype: torch.dtype) -> Amounts:
    """Returns the sizes of the simulated rounding errors for a class of ops in table.json.

    These errors apply on every device. `gpu_amounts.widen` adds those that only a GPU makes.
    """
    units = table.units_for(dtype)
    fields = table.noise_of(noise_class)
    for kind, value in fields.items():
        if isinstance(value, dict):
            fields[kind] = sum(count * units[unit] for unit, count in value.items())
    return Amounts(**fields)


def _drift(terms: int, dtype: torch.dtype) -> float:
    """Returns the relative error of a sum of this many terms.

    A kernel that adds equal terms one by one rounds each addition in the same direction, so its
    error grows with their number, by about one epsilon for every 12. Beyond 4096 terms Inductor
    sums in chunks, which ends that.
    """
    return min(terms, 4096) / 16 * table.units_for(dtype)["working"]


def for_long_sum(amounts: Amounts, terms: int, dtype: torch.dtype) -> Amounts:
    """Returns `amounts` enlarged for a result that adds up this many terms."""
    return dataclasses.replace(amounts, results=max(amounts.results, _drift(terms, dtype)))


def for_norm_gradient(
    amounts: Amounts,
    cotangent: torch.Tensor,
    weight: torch.Tensor | None,
    mean: torch.Tensor,
    rstd: torch.Tensor,
) -> Amounts:
    """Returns `amounts` enlarged for the gradient of a normalization's input.

    That gradient is the scaled cotangent less two long sums, of the cotangent and of its products
    with the input. Their errors remain in every element however much of the cotangent cancels, and
    are larger for an input whose mean is far from zero.
    """
    scale = 2 * (rstd.double() * (1 + (mean * rstd).abs())).nan_to_num(0, 0, 0).median().item()
    if weight is not None:
        scale *= weight.detach().abs().nan_to_num(0, 0).double().mean().item()
    drift = _drift(cotangent.numel() // rstd.numel(), cotangent.dtype)
    return dataclasses.replace(amounts, shared_of_operand=drift * scale)


def for_scattered_sum(amounts: Amounts, terms: int) -> Amounts:
    """Returns `amounts` enlarged for an op that adds up to this many terms into one element.

    A kernel with atomic adds rounds the running sum to the result's dtype after each term. If the
    terms' signs vary, that sum is about the square root of their number times as large as one term.
    If they do not, it is nearly as large as the result, and so the result gets an error too.
    """
    if terms <= 1:
        return amounts
    partials = amounts.partials * math.sqrt(terms)
    return dataclasses.replace(
        amounts, partials=partials, results=max(amounts.results, partials / 8)
    )


def for_interpolated(amounts: Amounts, source: torch.Tensor, side: int) -> Amounts:
    """Returns `amounts` enlarged for interpolating in a grid whose longest dim is `side`.

    A kernel rounds each point's position, and so its weights, by about `side` epsilons. Even a
    neighbour whose true weight is zero then adds a little to the result.
    """
    largest = float(source.detach().abs().nan_to_num(0, 0).max())
    return dataclasses.replace(amounts, least_row=side * largest / 4, keeps_zeros=False)


def for_normalized(
    amounts: Amounts, weight: torch.Tensor | None, mean: torch.Tensor, inverse_std: torch.Tensor
) -> Amounts:
    """Returns `amounts` enlarged for the output of a normalization, such as layer norm.

    Dividing by the standard deviation magnifies the mean's rounding error, so the noise is
    multiplied by |mean| / standard deviation. Random noise on the op's inputs does not reproduce
    that error when only a few elements are normalized together.
    """
    gains = (mean.double() * inverse_std).abs().nan_to_num(0, 0)
    gain = float(gains.max()) if gains.numel() else 0
    # Normalizing equal inputs gives zeros, so noise in proportion to the output would vanish
    # although the mean's rounding error remains. The smallest weight sets a floor for the noise.
    scale = (
        1 if weight is None or not weight.numel() else float(weight.abs().nan_to_num(0, 0).min())
    )
    return dataclasses.replace(
        amounts, of_row=amounts.of_row * max(1, gain), least_row=scale * min(1, gain)
    )
