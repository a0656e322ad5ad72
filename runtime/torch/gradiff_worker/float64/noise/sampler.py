"""Applies rounding and random noise to float64 values, to imitate a correct kernel's error.

Dim 0 of every tensor here indexes the float64 runs. Run 0 is the truth and is left exact.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.float64.noise import table
from gradiff_worker.float64.noise.amounts import Amounts

_EXPONENT_BITS = 0x7FF0000000000000
# Some noise is scaled by a result's mean magnitude along its last dim. If that dim is shorter than
# this, the mean is unreliable, and the mean of the whole result is used.
_SHORTEST_ROW = 4
# Simulated rounding shifts each value by a pseudo-random offset first. The gap between two
# neighbouring floats is divided into this many bins, and values in one bin share an offset.
_DITHER_BINS = 16
# A float64 run's number modulo 4 selects the kind of kernel that the run imitates. 0 rounds only
# its final result. 1 truncates a matrix product's inputs to TF32. 2 flushes subnormals to zero. 3
# rounds its intermediate results, with equal errors for equal values.
_ROUNDING_ONCE_RUN = 0
_TRUNCATING_RUN = 1
_FLUSHING_RUN = 2
_ROUNDING_ALIKE_RUN = 3
# Float64 runs whose number is 4 modulo 8 round their results but get no random noise. Elements that
# rounding makes equal then stay equal, so a normalization sees zero variance as it would in a real
# kernel.
_NOISELESS_RUN = 4
_FEWEST_FOR_LIGHT_NOISE = 1 << 14


def _crosses_zero(values: torch.Tensor) -> torch.Tensor:
    return (values > 0).any(0) & (values < 0).any(0)


def allow_chance_equality(results: torch.Tensor, left: Any, right: Any, equal: bool) -> None:
    """Edits the float64 runs' `results` of `==` or `!=` to allow for values that meet by chance.

    Where `left > right` in one run and `left < right` in another, a real kernel could make the two
    equal, although random noise almost never does. There the last run's result is set to `equal`,
    which is True for `==` and False for `!=`.
    """
    results[-1].masked_fill_(_crosses_zero(left - right), equal)


def with_chance_zeros(values: torch.Tensor) -> torch.Tensor:
    """Returns the float64 runs' values, with zero in the last run where the runs differ in sign.

    A real kernel could give exactly zero there, although random noise almost never does.
    """
    return torch.cat([values[:-1], values[-1:].masked_fill(_crosses_zero(values), 0)])


def is_rounded(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def rounded_number(number: float, dtype: torch.dtype) -> float:
    rounded = float(torch.tensor(number, dtype=dtype, device="cpu"))
    return rounded if math.isfinite(rounded) else number


def _on_parts(change: Callable[[torch.Tensor], torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    """Applies `change` to the real and imaginary parts, which become a last dim of size 2."""
    return torch.view_as_complex(change(torch.view_as_real(values.resolve_conj())).contiguous())


def _truncate_to_tf32(values: torch.Tensor) -> torch.Tensor:
    # Float64 has 52 fraction bits, and the mask clears those that are finer than TF32's epsilon.
    mask = -int(table.CONSTANTS.tf32_epsilon * 2**52)
    return (values.resolve_neg().view(torch.int64) & mask).view(torch.float64)


def _flush_subnormals(values: torch.Tensor) -> torch.Tensor:
    # A subnormal is multiplied by zero, which keeps its sign as a GPU's flush to zero does.
    return values * (values.abs() >= torch.finfo(torch.float32).smallest_normal)


class NoiseSampler:
    """Adds simulated rounding errors to tensors, for the float64 runs numbered in `runs`.

    It is deterministic: the same `runs` and the same sequence of calls give the same errors.
    """

    def __init__(self, runs: range, is_light: bool = False) -> None:
        """With `is_light`, large tensors get a simpler noise, which is several times quicker.

        They are rounded plainly. Once one has had half precision, whose rounding dwarfs the other
        noise, none gets any other. That can only make an envelope narrower, so a result that is
        inside needs no runs with the full noise.
        """
        self._runs = runs
        self._is_light = is_light
        self._has_seen_half = False
        self._random = random.Random(runs.start)
        self._pools: dict[torch.device, torch.Tensor] = {}

    def only_rounds(self, values: torch.Tensor, dtype: torch.dtype) -> bool:
        if not self._is_lightened(values):
            return False
        self._has_seen_half |= dtype.itemsize < 4
        return self._has_seen_half

    def _is_lightened(self, values: torch.Tensor) -> bool:
        return self._is_light and values.numel() >= _FEWEST_FOR_LIGHT_NOISE * len(self._runs)

    def perturb_operand(
        self, values: torch.Tensor, amounts: Amounts, is_factor: bool
    ) -> torch.Tensor:
        if values.is_complex():
            return _on_parts(lambda parts: self.perturb_operand(parts, amounts, is_factor), values)
        if amounts.partials and any(self._runs):
            errors = self._uniform(values) * amounts.partials
            # A real kernel rounds equal values in the same way, so their errors add up instead of
            # cancelling. To imitate that, one float64 run in four derives each error from a hash of
            # the value.
            alike = slice((_ROUNDING_ALIKE_RUN - self._runs.start) % 4, None, 4)
            errors[alike] = self._hash(values[alike].abs()).double() * (amounts.partials * 2**-63)
            noisy = self._noisy(values, values * errors.add_(1))
            if amounts.truncates and is_factor:
                noisy = self._in_some_runs(_TRUNCATING_RUN, _truncate_to_tf32(values), noisy)
            # One float64 run in four keeps the unperturbed operand, to imitate a kernel that keeps
            # its intermediate results in high precision and rounds only its final result.
            values = self._in_some_runs(_ROUNDING_ONCE_RUN, values, noisy)
        if amounts.flushes:
            values = self._in_some_runs(_FLUSHING_RUN, _flush_subnormals(values), values)
        noisy = self._scale(values, amounts.operands, amounts.by_value)
        # In a pointwise function, an operand of exactly 1 or -1 gets no noise. Functions such as
        # acos and atanh are singular there, and every real kernel sees such an operand exactly.
        return torch.where(values.abs() == 1, values, noisy) if amounts.by_value else noisy

    def perturb_result(
        self, values: torch.Tensor, amounts: Amounts, operand: torch.Tensor | None
    ) -> torch.Tensor:
        if values.is_complex():
            return _on_parts(lambda parts: self._perturb_complex(parts, amounts), values)
        values = self._scale(values, amounts.results, amounts.by_value)
        if amounts.of_row and values.dim() > 1 and values.numel():
            sizes = values.abs().nan_to_num_(0, 0)
            # The noise is scaled by the mean magnitude along the last dim. If that dim is very
            # short, all its elements may have cancelled to nearly zero, so the whole result's mean
            # is used.
            dims = -1 if values.shape[-1] >= _SHORTEST_ROW else tuple(range(1, values.dim()))
            typical = sizes.mean(dims, keepdim=True).clamp_(min=amounts.least_row)
            # Besides its own random error, each element gets one that is shared along the last dim,
            # and one that is shared by its channel. An error in a mean or variance is shared in
            # that way, and so does not average out in a later sum.
            shift = self._uniform(values) + self._uniform(values[..., :1])
            if values.dim() > 2:
                first = slice(1)
                shift += self._uniform(
                    values[(slice(None), first, slice(None), *[first] * (values.dim() - 3))]
                )
            if amounts.keeps_zeros:
                shift *= values != 0
            values = self._noisy(
                values, torch.addcmul(values, shift, typical, value=amounts.of_row)
            )
        if amounts.of_operand and operand is not None and operand.shape == values.shape:
            values = self._noisy(
                values,
                torch.addcmul(
                    values,
                    self._uniform(values),
                    operand.nan_to_num(0, 0, 0),
                    value=amounts.of_operand,
                ),
            )
        if amounts.shared_of_operand and operand is not None and operand.shape == values.shape:
            shift = self._uniform(values.flatten(1)[:, :1]).view(-1, *[1] * (values.dim() - 1))
            shift = shift * operand.nan_to_num(0, 0, 0)
            values = self._noisy(values, torch.add(values, shift, alpha=amounts.shared_of_operand))
        if amounts.absolute:
            shift = self._uniform(values) * (values != 0)
            values = self._noisy(values, torch.add(values, shift, alpha=amounts.absolute))
        if amounts.of_peak and operand is not None and values.dim() > 1 and values.numel():
            sizes = operand.amax(-1, keepdim=True).abs() * amounts.of_peak
            # A relative error of 1 or more would erase every digit and excuse any result, so it is
            # dropped. It arises when all of a softmax's scores are masked with a number like -1e30.
            sizes = torch.where(sizes < 1, sizes, 0)
            values = self._noisy(values, values * (self._uniform(sizes) * sizes).add_(1))
        if amounts.blurs_infinities and not values.isfinite().all():
            values = self._blur_infinities(values)
        if amounts.flushes:
            values = self._in_some_runs(_FLUSHING_RUN, _flush_subnormals(values), values)
        return values

    def _perturb_complex(self, parts: torch.Tensor, amounts: Amounts) -> torch.Tensor:
        """Adds noise to a complex result, given with its real and imaginary parts in the last dim.

        Both parts get noise in proportion to the larger one, because a small part may be the
        difference of large terms, as in the real part `ac - bd` of a product.
        """
        modulus = parts.abs().nan_to_num(0, 0).amax(-1, keepdim=True)
        size = max(amounts.results, amounts.by_value)
        noisy = self._noisy(parts, torch.addcmul(parts, self._uniform(parts), modulus, value=size))
        return self.perturb_result(noisy, amounts, None)

    def _in_some_runs(self, which: int, changed: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        """Takes `changed` in float64 runs numbered `which` modulo 4, and `other` in the rest.

        The choice is not random, so that one run imitates a behaviour such as TF32 truncation in
        all of a program's ops, as a compiler would.
        """
        chosen = [run % 4 == which for run in self._runs]
        return torch.where(self._column(chosen, other, torch.bool), changed, other)

    def _blur_infinities(self, values: torch.Tensor) -> torch.Tensor:
        kinds = [(math.nan, math.inf, -math.inf)[run % 3] for run in self._runs]
        other = self._column(kinds, values, torch.float64)
        # An infinity may become NaN and a NaN either infinity, but no infinity changes its sign.
        changes = values.isnan() | (values.isinf() & other.isnan())
        return self._noisy(values, torch.where(changes, other, values))

    def round(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """Rounds the float64 runs' values to the precision of `dtype`, and returns them as float64.

        Run 0 is left exact. Each other run may skip the rounding at random, to imitate a compiler
        that fuses this op with the next and keeps the value in higher precision.
        """
        if dtype == torch.float64 or not any(self._runs):
            return values
        if values.is_complex():
            return _on_parts(lambda parts: self.round(parts, dtype), values)
        if self._is_lightened(values):
            return self._round_plainly(values, dtype)
        info = torch.finfo(dtype)
        magnitude = values.abs()
        step = (magnitude.view(torch.int64) & _EXPONENT_BITS).view(torch.float64)
        step = step.clamp_(info.smallest_normal, info.max).mul_(info.eps)
        dither = table.CONSTANTS.dither * 2**-63
        dithers = [0 if run % 4 == _ROUNDING_ONCE_RUN else dither for run in self._runs]
        # A pseudo-random offset lets a value near the midpoint of two floats round either way. It
        # is a hash of the value without its low digits, so nearly equal values round the same way.
        coarse = (magnitude / step * _DITHER_BINS).floor_().mul_(step)
        offset = self._hash(coarse).double()
        offset.mul_(self._column(dithers, values, torch.float64)).add_(0.5)
        rounded = offset.addcdiv_(magnitude, step).floor_().mul_(step)
        fused = [row for row, run in enumerate(self._runs) if self._is_fused(run, dtype)]
        for row in fused:
            rounded[row] = magnitude[row]
        # Values above the dtype's maximum become infinite. A run that skipped the rounding imitates
        # a fused kernel, which computes in float32, so it uses float32's maximum.
        limits = [
            max(info.max, torch.finfo(torch.float32).max) if row in fused else info.max
            for row in range(len(self._runs))
        ]
        rounded.masked_fill_(rounded > self._column(limits, values, torch.float64), math.inf)
        return self._except_in_exact_run(values, rounded.copysign_(values))

    def _round_plainly(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        rows = [
            row if run == 0 or self._is_fused(run, dtype) else row.to(dtype).double()
            for run, row in zip(self._runs, values, strict=True)
        ]
        return torch.stack(rows) if len(rows) > 1 else rows[0][None]

    def _is_fused(self, run: int, dtype: torch.dtype) -> bool:
        # A float64 run skips a rounding at random, as a fused kernel would. One run in eight skips
        # every rounding to float16, because random skips would hardly ever avoid all the overflows
        # in a long chain of ops, as one fused kernel does.
        by_chance = self._random.random() < table.CONSTANTS.share_fused
        # A cast to float8 is always explicit and meant to round, so no kernel may skip it.
        by_chance = by_chance and dtype.itemsize > 1
        return by_chance or (run % 8 == 7 and dtype == torch.float16)

    def round_number(self, number: float, dtype: torch.dtype, run: int) -> float:
        """Rounds an op's scalar argument to `dtype` with probability 1/2, and never in run 0.

        Some kernels round the 0.1 in `x * 0.1` to the tensor's dtype, and others do not.
        """
        if run == 0 or not math.isfinite(number) or self._random.random() < 0.5:
            return number
        return rounded_number(number, dtype)

    def _scale(self, values: torch.Tensor, independent: float, by_value: float) -> torch.Tensor:
        if not any(self._runs) or not (independent or by_value):
            return values
        if independent:
            factor = self._uniform(values)
            if values.dim() > 1 and values.numel():
                factor = factor + self._uniform(values[..., :1])
        else:
            factor = self._hash(values.abs()).double().mul_(2**-63)
        return self._noisy(values, values * (factor * (independent or by_value)).add_(1))

    def _noisy(self, exact: torch.Tensor, noisy: torch.Tensor) -> torch.Tensor:
        quiet = slice((_NOISELESS_RUN - self._runs.start) % 8, None, 8)
        noisy[quiet] = exact[quiet]
        return self._except_in_exact_run(exact, noisy)

    def _except_in_exact_run(self, exact: torch.Tensor, changed: torch.Tensor) -> torch.Tensor:
        if self._runs.start == 0:
            changed[0] = exact[0]
        return changed

    def _hash(self, magnitude: torch.Tensor) -> torch.Tensor:
        multipliers = [self._random.getrandbits(63) | 1 for _ in range(len(magnitude))]
        # The hash ignores the last bits, so values that differ only by float64's own error hash
        # alike.
        ignored = table.CONSTANTS.hash_ignored_bits
        bits = (magnitude.view(torch.int64) + 2 ** (ignored - 1)) >> ignored
        return bits.mul_(self._column(multipliers, magnitude, torch.int64))

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        """Returns uniform random numbers from -1 to 1, with the shape and device of `like`.

        They are a random slice of a buffer that was filled earlier, which is faster than drawing
        anew.
        """
        count = like.numel()
        pool = self._pools.get(like.device)
        if pool is None or len(pool) < count + 4096:
            generator = torch.Generator().manual_seed(self._runs.start)
            pool = torch.rand(
                count * 5 // 4 + 8192, generator=generator, dtype=torch.float32, device="cpu"
            )
            pool = self._pools[like.device] = pool.to(like.device, torch.float64).mul_(2).sub_(1)
        start = self._random.randrange(len(pool) - count)
        return pool[start : start + count].view(like.shape)

    @staticmethod
    def _column(numbers: list[Any], like: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return torch.tensor(numbers, dtype=dtype, device=like.device).view(
            -1, *[1] * (like.dim() - 1)
        )
