"""The error that honest implementations of an op may make, as noise on float64 values.

Values have one row for each run. Run 0 is the truth and gets no noise. docs/oracle.md gives the
reasons for each class; noise_classes.json says which ATen op is in which.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.float64.noise import table
from gradiff_worker.float64.noise.amounts import Amounts

_EXPONENT_BITS = 0x7FF0000000000000
_SHORTEST_ROW = 4
_DITHER_BINS = 16
# Of every four runs, the one that rounds only results and to the nearest, the one that truncates to
# TF32, the one that flushes subnormals, and the one whose partial results err by their value.
_ROUNDING_ONCE_RUN = 0
_TRUNCATING_RUN = 1
_FLUSHING_RUN = 2
_ROUNDING_ALIKE_RUN = 3
# Of every eight runs, the one that is only rounded. A row that rounding makes constant stays
# constant there, which matters to a norm.
_NOISELESS_RUN = 4


def allow_chance_equality(results: torch.Tensor, left: Any, right: Any, equal: bool) -> None:
    """Two values that the runs put in either order may be equal, though no run hits that."""
    gaps = left - right
    crosses = (gaps > 0).any(0) & (gaps < 0).any(0)
    results[-1].masked_fill_(crosses, equal)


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
    # Multiplying keeps the sign of the zero, as the hardware does.
    return values * (values.abs() >= torch.finfo(torch.float32).smallest_normal)


class NoiseSampler:
    def __init__(self, runs: range) -> None:
        self._runs = runs
        self._random = random.Random(runs.start)
        self._pools: dict[torch.device, torch.Tensor] = {}

    def perturb_operand(
        self, values: torch.Tensor, amounts: Amounts, is_factor: bool
    ) -> torch.Tensor:
        if values.is_complex():
            return _on_parts(lambda parts: self.perturb_operand(parts, amounts, is_factor), values)
        if amounts.partials and any(self._runs):
            errors = self._uniform(values) * amounts.partials
            # Equal partial results are rounded alike, so their errors do not average out.
            alike = slice((_ROUNDING_ALIKE_RUN - self._runs.start) % 4, None, 4)
            errors[alike] = self._hash(values[alike].abs()).double() * (amounts.partials * 2**-63)
            noisy = self._noisy(values, values * errors.add_(1))
            if amounts.truncates and is_factor:
                noisy = self._in_some_runs(_TRUNCATING_RUN, _truncate_to_tf32(values), noisy)
            # A kernel that rounds only once moves equal elements alike, which noise would blur.
            values = self._in_some_runs(_ROUNDING_ONCE_RUN, values, noisy)
        if amounts.flushes:
            values = self._in_some_runs(_FLUSHING_RUN, _flush_subnormals(values), values)
        noisy = self._scale(values, amounts.operands, amounts.by_value)
        # Functions such as acos and atanh have their poles at ±1, and no kernel misses those.
        return torch.where(values.abs() == 1, values, noisy) if amounts.by_value else noisy

    def perturb_result(
        self, values: torch.Tensor, amounts: Amounts, operand: torch.Tensor | None
    ) -> torch.Tensor:
        if values.is_complex():
            return _on_parts(lambda parts: self._perturb_complex(parts, amounts), values)
        values = self._scale(values, amounts.results, amounts.by_value)
        if amounts.of_row and values.dim() > 1 and values.numel():
            sizes = values.abs().nan_to_num_(0, 0)
            # In a very short row, every element may be the result of a cancellation.
            dims = -1 if values.shape[-1] >= _SHORTEST_ROW else tuple(range(1, values.dim()))
            typical = sizes.mean(dims, keepdim=True).clamp_(min=amounts.least_row)
            # An error in a statistic shifts a whole row or channel, and adds up in a later sum.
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
        if amounts.absolute:
            shift = self._uniform(values) * (values != 0)
            values = self._noisy(values, torch.add(values, shift, alpha=amounts.absolute))
        if amounts.of_peak and operand is not None and values.dim() > 1 and values.numel():
            sizes = operand.amax(-1, keepdim=True).abs() * amounts.of_peak
            # Losing every digit, as a row that is masked by a huge number would, is not rounding.
            sizes = torch.where(sizes < 1, sizes, 0)
            values = self._noisy(values, values * (self._uniform(sizes) * sizes).add_(1))
        if amounts.blurs_infinities and not values.isfinite().all():
            values = self._blur_infinities(values)
        if amounts.flushes:
            values = self._in_some_runs(_FLUSHING_RUN, _flush_subnormals(values), values)
        return values

    def _perturb_complex(self, parts: torch.Tensor, amounts: Amounts) -> torch.Tensor:
        """Each part is a sum of terms as large as the modulus, and has their error."""
        modulus = parts.abs().nan_to_num(0, 0).amax(-1, keepdim=True)
        size = max(amounts.results, amounts.by_value)
        noisy = self._noisy(parts, torch.addcmul(parts, self._uniform(parts), modulus, value=size))
        return self.perturb_result(noisy, amounts, None)

    def _in_some_runs(self, which: int, changed: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        """The same runs are chosen for every op, because a compiler treats all ops alike."""
        chosen = [run % 4 == which for run in self._runs]
        return torch.where(self._column(chosen, other, torch.bool), changed, other)

    def _blur_infinities(self, values: torch.Tensor) -> torch.Tensor:
        kinds = [(math.nan, math.inf, -math.inf)[run % 3] for run in self._runs]
        other = self._column(kinds, values, torch.float64)
        # An infinity may become NaN and a NaN either infinity, but no infinity changes its sign.
        changes = values.isnan() | (values.isinf() & other.isnan())
        return self._noisy(values, torch.where(changes, other, values))

    def round(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """Onto the grid of `dtype`, but in some runs not at all, as fusion would."""
        if dtype == torch.float64 or not any(self._runs):
            return values
        if values.is_complex():
            return _on_parts(lambda parts: self.round(parts, dtype), values)
        info = torch.finfo(dtype)
        magnitude = values.abs()
        step = (magnitude.view(torch.int64) & _EXPONENT_BITS).view(torch.float64)
        step = step.clamp_(info.smallest_normal, info.max).mul_(info.eps)
        dither = table.CONSTANTS.dither * 2**-63
        dithers = [0 if run % 4 == _ROUNDING_ONCE_RUN else dither for run in self._runs]
        # Hashed coarsely, so that values which differ only by float32's noise go the same way.
        coarse = (magnitude / step * _DITHER_BINS).floor_().mul_(step)
        offset = self._hash(coarse).double()
        offset.mul_(self._column(dithers, values, torch.float64)).add_(0.5)
        rounded = offset.addcdiv_(magnitude, step).floor_().mul_(step)
        fused = [row for row, run in enumerate(self._runs) if self._is_fused(run, dtype)]
        for row in fused:
            rounded[row] = magnitude[row]
        # Fused code works in float32, so it too overflows there.
        limits = [
            max(info.max, torch.finfo(torch.float32).max) if row in fused else info.max
            for row in range(len(self._runs))
        ]
        rounded.masked_fill_(rounded > self._column(limits, values, torch.float64), math.inf)
        return self._except_in_truth(values, rounded.copysign_(values))

    def _is_fused(self, run: int, dtype: torch.dtype) -> bool:
        # Chance alone would hardly ever skip every one of a long chain of overflows.
        by_chance = self._random.random() < table.CONSTANTS.share_fused
        return by_chance or (run % 8 == 7 and dtype == torch.float16)

    def round_number(self, number: float, dtype: torch.dtype, run: int) -> float:
        """A kernel may convert a Python number to the tensor's dtype, or keep it wider."""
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
        return self._except_in_truth(exact, noisy)

    def _except_in_truth(self, exact: torch.Tensor, changed: torch.Tensor) -> torch.Tensor:
        if self._runs.start == 0:
            changed[0] = exact[0]
        return changed

    def _hash(self, magnitude: torch.Tensor) -> torch.Tensor:
        multipliers = [self._random.getrandbits(63) | 1 for _ in range(len(magnitude))]
        # Without the last bits, so that values equal but for float64's own error hash alike.
        ignored = table.CONSTANTS.hash_ignored_bits
        bits = (magnitude.view(torch.int64) + 2 ** (ignored - 1)) >> ignored
        return bits.mul_(self._column(multipliers, magnitude, torch.int64))

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        """Uniform on ±1: a window on one long draw, which is much cheaper than a new one."""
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
