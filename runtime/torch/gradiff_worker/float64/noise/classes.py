"""Decides which class of the noise table an ATen op, or one call of the op, belongs to."""

import math
from typing import Any

import torch

from gradiff_worker.float64.noise import table

# These ops compare their argument `self` with Python numbers, and their results jump there.
COMPARING_OPS = frozenset(
    {"eq", "ge", "gt", "le", "lt", "ne", "hardshrink", "threshold"}
    | {f"{name}_backward" for name in ("hardshrink", "hardtanh", "softshrink", "threshold")}
)


def name_of(op: Any) -> str:
    """Returns the ATen name that an op shares with its in-place and foreach forms."""
    return op.overloadpacket.__name__.removeprefix("_foreach_").rstrip("_")


def class_of(op: Any) -> str:
    pointwise = torch.Tag.pointwise in op.tags or op.__name__.startswith("_foreach_")
    return table.CLASS_BY_OP.get(name_of(op), "function" if pointwise else "fused")


def class_of_call(
    op_class: str, name: str, arguments: dict[str, Any], *, is_complex: bool, in_backward: bool
) -> str:
    """Returns the class of one call, whose arguments may put it in another class than its op."""
    if _only_selects(name, arguments):
        return "copy"
    if is_complex and name in ("abs", "mul", "sgn"):
        return "function"
    if op_class != "rounded":
        return op_class
    # A plain addition can round in only one way. A sum of gradients may be reordered, and an
    # addition with an `alpha` may round its product first.
    if in_backward and name.startswith("add"):
        return "accumulation"
    return op_class if arguments.get("alpha", 1) == 1 else "stepwise"


def _only_selects(name: str, arguments: dict[str, Any]) -> bool:
    """Whether the call only picks elements, and so must get no noise.

    The backward of such a call finds the picked element by equality, which noise would break.
    """
    if name in ("index_put", "_index_put_impl", "_unsafe_index_put", "put"):
        return not arguments.get("accumulate")
    if name == "linalg_vector_norm":
        return math.isinf(arguments.get("ord", 2)) and not arguments["self"].is_complex()
    if name == "round":
        return not arguments.get("decimals")
    return arguments.get("reduce") in ("amax", "amin", "max", "min")
