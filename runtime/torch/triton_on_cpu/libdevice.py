"""Implements libdevice, NVIDIA's library of math functions, which Triton's interpreter lacks.

The functions are PyTorch's and NumPy's CPU kernels, so libdevice's own errors are not tested.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Array = Any

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp
exp2 expm1 floor fmod hypot isinf isnan lgamma log log10 log1p log2 nextafter pow rsqrt signbit sin
sinh sqrt tan tanh trunc"""

_FROM_TORCH = {name: getattr(torch, name) for name in _SAME_NAME.split()} | {
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
    "erfcx": torch.special.erfcx,
    "fast_tanh": torch.tanh,
    "j0": torch.special.bessel_j0,
    "j1": torch.special.bessel_j1,
    "powi": torch.pow,
    "y0": torch.special.bessel_y0,
    "y1": torch.special.bessel_y1,
}


def _fma(a: Array, b: Array, c: Array) -> Array:
    wide = np.longdouble if c.dtype == np.float64 else np.float64
    return (a.astype(wide) * b + c).astype(c.dtype)


def _ilogb(a: Array) -> Array:
    limits = np.iinfo(np.int32)
    special = [np.isinf(a), np.isnan(a) | (a == 0)]
    return np.select(special, [limits.max, limits.min], np.frexp(a)[1] - 1)


# These libdevice functions come from NumPy, because PyTorch has no exact equivalent.
_FROM_NUMPY: dict[str, Callable[..., Array]] = {
    "dmul_rn": np.multiply,
    "drcp_rn": np.reciprocal,
    "finite": np.isfinite,
    "fma": _fma,
    "fmul_rn": np.multiply,
    "frcp_rn": np.reciprocal,
    "ilogb": _ilogb,
    "isfinite": np.isfinite,
    "ldexp": np.ldexp,
    "llrint": np.rint,
    "nearbyint": np.rint,
    "rint": np.rint,
}


def call(symbol: str, operands: list[Array]) -> Array:
    """Calls a function by its libdevice symbol, such as `__nv_atan2f`, or by its bare name."""
    return _find(symbol)(*operands)


@functools.cache
def _find(symbol: str) -> Callable[..., Array]:
    name = symbol.removeprefix("__nv_")
    # A libdevice name may end in "f" or "d" for its precision, as `sinf` does. The operands' dtype
    # already gives the precision, so also try the name without that suffix.
    for bare in (name, name.removesuffix("f"), name.removesuffix("d")):
        if bare in _FROM_NUMPY:
            return _FROM_NUMPY[bare]
        if bare in _FROM_TORCH:
            return functools.partial(_through_torch, _FROM_TORCH[bare])
    raise NotImplementedError(f"libdevice's {name}")


def _through_torch(function: Callable[..., torch.Tensor], *operands: Array) -> Array:
    return function(*(torch.from_numpy(operand.copy()) for operand in operands)).numpy()
