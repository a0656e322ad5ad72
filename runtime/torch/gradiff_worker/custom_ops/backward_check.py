"""Compares a custom op's backward with finite differences of its forward, in float64.

At a kink, such as relu's at 0, several gradients are right. So the operands are first moved a
little, off any threshold. Both that move and the direction of the differences are functions of an
element's value, so equal elements stay equal. An op such as `amax` is then smooth along the
direction even at a tie, and the shares that its backward gives the tied elements must add up.
"""

import dataclasses
import itertools
import random
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from gradiff_worker.custom_ops.calls import Call, copied, tensors_of

# The estimates from these two relative steps must agree. Both are large enough for a kernel that
# computes in float32 whatever it is given.
_STEPS = (1e-3, 1e-5)
# A forward that does not change over this step computes in less than float64.
_FINE_STEP = 1e-10
# A forward that changes only over this step rounds coarsely, or has a kink or a jump nearby.
_COARSE_STEP = 3e-2
# The error that is allowed, as a share of a result's value and of its derivative.
_TOLERANCE = 2e-4
_LOW_PRECISION_TOLERANCE = 2e-2
# Finite differences say little where an operand's largest element is outside this range.
_MAGNITUDES = (1e-2, 1e2)
_SINGLE_ELEMENTS = 6


def has_backward(op: Any) -> bool:
    definition = torch._library.custom_ops.OPDEFS.get(op.name())
    if definition:
        return definition._backward_fn is not None
    keys = ("Autograd", "AutogradCPU", "AutogradCUDA", "CompositeImplicitAutograd")
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in keys)


def is_checkable(call: Call) -> bool:
    """Whether the op's forward and backward both run in float64."""
    try:
        _in_float64(call)
    except Exception:
        return False
    return True


def check_backward(call: Call) -> str:
    """Returns a sentence that says what is wrong, or "" if the check sees nothing wrong."""
    floats = [tensor for tensor in tensors_of(call.arguments) if tensor.is_floating_point()]
    if call.written() or not (has_backward(call.op) and floats and all(map(_is_moderate, floats))):
        return ""
    try:
        function = _in_float64(call)
    except Exception:
        return _why_backward_raises(call)
    point = function.operands
    if not point:
        return ""
    # Guessed operands are often partly outside the domain of an op such as `log`.
    if not function([x.clone() for x in point]).isfinite().all():
        point = [x.abs() for x in point]
    # One draw could land within a step of a kink by chance, so a second must fail too.
    if not (_mismatch(function, point, 0) and (found := _mismatch(function, point, 1))):
        return ""
    untied = [x + 0.01 * torch.rand_like(x) for x in point]
    if not any(_mismatch(function, untied, seed) for seed in range(4)):
        found += ". The two agree once equal elements of the operands are made to differ"
    return f"the backward of {call.op.name()} {found}"


def _in_float64(call: Call) -> "_Function":
    def convert(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_complex():
            raise TypeError("finite differences are taken along real operands only")
        return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)

    arguments = tree_map_only(torch.Tensor, convert, call.arguments)
    floats = [tensor for tensor in tensors_of(arguments) if tensor.is_floating_point()]
    function = _Function(call, arguments, floats)
    function.drop_constants()
    return function


def _why_backward_raises(call: Call) -> str:
    """Tries the backward in the call's own dtypes, since it need not support float64."""
    arguments = copied(call.arguments)
    leaves = [each.requires_grad_() for each in tensors_of(arguments) if each.is_floating_point()]
    results = []
    try:
        results = [each for each in tensors_of(call.run(arguments)) if each.requires_grad]
        torch.autograd.grad(results, leaves, [*map(torch.ones_like, results)], allow_unused=True)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        return f"the backward of {call.op.name()} raises {reason}" if results else ""
    return ""


@dataclasses.dataclass
class _Function:
    """The call as a function from some of its operands to some of its results, flattened."""

    call: Call
    arguments: dict[str, Any]
    operands: list[torch.Tensor]
    # The positions of those results among all that the op returns.
    results: list[int] = dataclasses.field(default_factory=list)

    def __call__(self, values: list[torch.Tensor]) -> torch.Tensor:
        results = self._all_results(values)
        return torch.cat([results[index].flatten().double() for index in self.results])

    def drop_constants(self) -> None:
        """Keeps only the operands and results that the op's author differentiates.

        An operand such as a mask gets no gradient. A result such as a saved mean is either marked
        as not differentiable, or is an extra result whose gradient the backward ignores.
        """
        leaves = [each.clone().requires_grad_() for each in self.operands]
        has_gradient = [False] * len(leaves)
        for index, result in enumerate(self._all_results(leaves)):
            if not result.requires_grad:
                continue
            gradients = torch.autograd.grad(
                result, leaves, torch.randn_like(result), retain_graph=True, allow_unused=True
            )
            if index == 0 or any(
                each is not None and each.nan_to_num().any() for each in gradients
            ):
                self.results.append(index)
                has_gradient = [
                    a or b is not None for a, b in zip(has_gradient, gradients, strict=True)
                ]
        self.operands = list(itertools.compress(self.operands, has_gradient))

    def gradients(self, values: list[torch.Tensor], cotangent: torch.Tensor) -> Any:
        leaves = [value.clone().requires_grad_() for value in values]
        return torch.autograd.grad(self(leaves), leaves, cotangent, allow_unused=True)

    def _all_results(self, values: list[torch.Tensor]) -> list[torch.Tensor]:
        given = {id(operand): value for operand, value in zip(self.operands, values, strict=True)}
        arguments = tree_map_only(
            torch.Tensor, lambda t: given[id(t)] if id(t) in given else copied(t), self.arguments
        )
        # A random op draws the same numbers each time.
        torch.manual_seed(0)
        return tensors_of(self.call.op(**arguments))


def _is_moderate(tensor: torch.Tensor) -> bool:
    return (
        tensor.numel() > 0
        and _MAGNITUDES[0] <= tensor.double().abs().max().item() <= _MAGNITUDES[1]
    )


def _mismatch(function: _Function, near: list[torch.Tensor], seed: int) -> str:
    rng = random.Random(seed)

    # The hash ignores the sign, so that `x` and `-x` keep equal magnitudes too.
    def hashed(values: list[torch.Tensor]) -> list[torch.Tensor]:
        frequency, phase = rng.uniform(1000, 2000), rng.uniform(0, 1)
        return [(value.abs() * frequency + phase).cos() for value in values]

    point = [
        torch.where(x == 0, 0.02, x) * (1 + 0.01 * noise)
        for x, noise in zip(near, hashed(near), strict=True)
    ]
    direction = [x.sign() * noise for x, noise in zip(point, hashed(point), strict=True)]
    try:
        low, high = _derivative_bounds(function, point, direction)
    except Exception:
        return ""  # The move has left the op's domain.
    usable = low.isfinite() & high.isfinite()
    low, high = low.where(usable, 0), high.where(usable, 0)
    indices = usable.nonzero().flatten().tolist()
    chosen = rng.sample(indices, min(len(indices), _SINGLE_ELEMENTS))
    cotangents = {
        f"element {index} of its results": torch.arange(len(low), device=low.device) == index
        for index in chosen
    }
    weights = torch.randn(len(low), generator=torch.Generator().manual_seed(seed))
    cotangents["a weighted sum of its results"] = weights.to(low.device) * usable
    for what, cotangent in cotangents.items():
        gradients = function.gradients(point, cotangent.double())
        pairs = zip(gradients, direction, strict=True)
        terms = torch.cat([(g * d).flatten() for g, d in pairs if g is not None] or [low[:0]])
        ends = torch.stack([cotangent * low, cotangent * high])
        slack = _TOLERANCE * terms.abs().sum()
        # Where a result has no finite derivative, even its zero cotangent may give a NaN.
        if not (terms.isfinite().all() or usable.all()):
            continue
        if not ends.amin(0).sum() - slack <= terms.sum() <= ends.amax(0).sum() + slack:
            return (
                f"gives the derivative {terms.sum():.5g} for {what} along a random direction, but "
                f"finite differences in float64 give {ends.mean(0).sum():.5g}"
            )
    return ""


def _derivative_bounds(
    function: _Function, point: list[torch.Tensor], direction: list[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns bounds on each result element's derivative, which are NaN where nothing is known."""
    center = function([x.clone() for x in point])

    def slope(step: float) -> torch.Tensor:
        return (
            function([x + step * d for x, d in zip(point, direction, strict=True)]) - center
        ) / step

    slopes = torch.stack([slope(sign * step) for step in _STEPS for sign in (1, -1)])
    low, high = slopes.amin(0), slopes.amax(0)
    size = torch.maximum(low.abs(), high.abs())
    is_precise = (slope(_FINE_STEP) - slopes[-1]).abs() <= 0.1 * size
    margin = _TOLERANCE * center.abs() + 1e-12
    is_usable = high - low <= 0.1 * size + margin
    margin += high - low + size * torch.where(is_precise, _TOLERANCE, _LOW_PRECISION_TOLERANCE)
    # A result that seems constant may be one whose change is lost in rounding to bfloat16.
    is_constant = size == 0
    margin += is_constant * center.abs() * torch.finfo(torch.bfloat16).eps / _COARSE_STEP
    is_usable &= ~is_constant | ((slope(_COARSE_STEP) == 0) & (slope(-_COARSE_STEP) == 0))
    margin = margin.where(is_usable, torch.nan)
    return low - margin, high + margin
