"""Reads table.json, the noise model that the worker shares with the native engines.

runtime/native/eager/noise_table.cpp reads the same file. A class in the table has these fields:

  about         A sentence for the reader.
  ops           The ATen names of the class's ops.
  noise         Values for the fields of `amounts.Amounts`. A size is a sum of units, so
                {"working": 4, "half": 0.5} means 4 * working + 0.5 * half. See `units_for`.
  extends       Another class, which supplies the noise that this class does not state.
  native_omits  The kinds of the class's noise that the native engines knowingly leave out. They
                refuse to use a class with any other kind that they do not implement.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import torch


@dataclasses.dataclass(frozen=True)
class Constants:
    # In simulated rounding, a value near the midpoint of two neighbouring floats may round to
    # either. This says how near, as a fraction of the gap between the two floats.
    dither: float
    # The probability that a float64 run skips rounding an op's result, as a compiler does when it
    # fuses the op with the next one.
    share_fused: float
    # Some noise is derived from a hash of a float64 value. The hash ignores this many low bits, so
    # that values which differ only by float64's own rounding get the same noise.
    hash_ignored_bits: int
    # The distance from 1 to the next number in TF32.
    tf32_epsilon: float
    # The smallest relative noise that the operands of a float16 or bfloat16 matrix product get on a
    # GPU, as a multiple of that dtype's epsilon.
    gpu_half_partials: float


FILE = Path(__file__).with_name("table.json")
_TABLE = json.loads(FILE.read_text())

CONSTANTS = Constants(**_TABLE["constants"])
CLASSES: dict[str, dict[str, Any]] = _TABLE["classes"]
CLASS_BY_OP = {op: name for name, entry in CLASSES.items() for op in entry.get("ops", ())}


def units_for(dtype: torch.dtype) -> dict[str, float]:
    """Returns the value of each unit that table.json uses for the sizes of rounding errors.

    The values depend on the op's dtype. For example, the unit "dtype" is that dtype's epsilon.
    """
    info = torch.finfo(dtype)
    working = min(info.eps, torch.finfo(torch.float32).eps)
    return {
        "dtype": info.eps,
        # "working" is the epsilon of the precision that a kernel computes in, which is float32 even
        # when its tensors have a narrower dtype.
        "working": working,
        # "half" is the dtype's epsilon if the dtype is narrower than float32, and "float64" is its
        # epsilon if it is float64. Otherwise each is zero.
        "half": info.eps if info.eps > working else 0,
        "float64": info.eps if dtype == torch.float64 else 0,
        # "subnormal" is the gap between float16's subnormals. It is zero for other dtypes, whose
        # subnormals are too small for ordinary programs to reach.
        "subnormal": info.eps * info.smallest_normal if dtype == torch.float16 else 0,
    }


def noise_of(noise_class: str) -> dict[str, Any]:
    """Returns the `noise` field that table.json gives a class of ops, with inherited entries."""
    entry = CLASSES[noise_class]
    inherited = noise_of(entry["extends"]) if "extends" in entry else {}
    return inherited | entry.get("noise", {})
