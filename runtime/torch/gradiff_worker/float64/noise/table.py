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
    # A value within this fraction of a step from the midpoint of two floats may round either way.
    dither: float
    # The share of roundings that a run skips, as a compiler does when it fuses two ops.
    share_fused: float
    # Hashes of a value ignore this many of its last bits, which hold float64's own error.
    hash_ignored_bits: int
    # The distance from 1 to the next number in TF32.
    tf32_epsilon: float
    # The least noise on the operands of a GPU's half-precision product, in the dtype's epsilons.
    gpu_half_partials: float


FILE = Path(__file__).with_name("table.json")
_TABLE = json.loads(FILE.read_text())

CONSTANTS = Constants(**_TABLE["constants"])
CLASSES: dict[str, dict[str, Any]] = _TABLE["classes"]
CLASS_BY_OP = {op: name for name, entry in CLASSES.items() for op in entry.get("ops", ())}


def units_for(dtype: torch.dtype) -> dict[str, float]:
    """Returns the size of each unit in which the table states noise, for an op on `dtype`."""
    info = torch.finfo(dtype)
    working = min(info.eps, torch.finfo(torch.float32).eps)
    return {
        "dtype": info.eps,
        # Kernels compute in float32 even when their tensors have a narrower dtype.
        "working": working,
        # The units "half" and "float64" are the dtype's epsilon, but zero for all other dtypes.
        "half": info.eps if info.eps > working else 0,
        "float64": info.eps if dtype == torch.float64 else 0,
        # Only float16 has subnormals that are large enough for ordinary programs to reach.
        "subnormal": info.eps * info.smallest_normal if dtype == torch.float16 else 0,
    }


def noise_of(noise_class: str) -> dict[str, Any]:
    """Returns a class's `noise` field, together with the noise of the classes that it extends."""
    entry = CLASSES[noise_class]
    inherited = noise_of(entry["extends"]) if "extends" in entry else {}
    return inherited | entry.get("noise", {})
