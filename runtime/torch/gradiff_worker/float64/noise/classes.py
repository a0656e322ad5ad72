"""Assigns an ATen op to a class in table.json, which sets the op's simulated rounding error."""

import math
from typing import Any

import torch

from gradiff_worker.float64.noise import table

# These ops compare their tensor `self` with a threshold, as `x > 0.1` does, and their result
# changes abruptly at that threshold.
COMPARING_OPS = frozenset(
    {"eq", "ge", "gt", "le", "lt", "ne", "hardshrink", "threshold"}
    | {f"{name}_backward" for name in ("hardshrink", "hardtanh", "softshrink", "threshold")}
)

# These ops ask only whether each element of their operands is zero, as a cast to bool does.
ZERO_TESTING_OPS = frozenset(
    {"all", "any", "count_nonzero", "logical_and", "logical_not", "logical_or", "logical_xor"}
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
    """Returns the class in table.json that sets the simulated rounding error of one op call.

    This is usually `op_class`, but the arguments can change it. For example, `add` makes more error
    when it is given an `alpha`.
    """
    if _only_selects(name, arguments):
        return "copy"
    if is_complex and name in ("abs", "mul", "sgn"):
        return "function"
    if op_class != "rounded":
        return op_class
    # Every correct kernel rounds a plain addition alike, but two kinds of addition need more noise.
    # One in a backward pass sums gradients, which a compiler may reorder. One with an `alpha` may
    # round `alpha * other` before it adds.
    if in_backward and name.startswith("add"):
        return "accumulation"
    return op_class if arguments.get("alpha", 1) == 1 else "stepwise"


def _only_selects(name: str, arguments: dict[str, Any]) -> bool:
    """Whether these arguments make the op select values without rounding, as `reduce="amax"` does.

    Such a call must get no simulated rounding error. Its backward may find the selected element by
    testing the input and the result for equality, which any error would break.
    """
    if name in ("index_put", "_index_put_impl", "_unsafe_index_put", "put"):
        return not arguments.get("accumulate")
    if name == "linalg_vector_norm":
        return math.isinf(arguments.get("ord", 2)) and not arguments["self"].is_complex()
    if name == "round":
        return not arguments.get("decimals")
    return arguments.get("reduce") in ("amax", "amin", "max", "min")
