"""Picks block sizes as Inductor's autotuners could. A kernel's result must not depend on them."""

import copy
import math
import random
from collections.abc import Callable
from typing import Any

# Set through `choose_block_sizes`.
seed = 0

_DRAWS = 8
# How many times coordinate descent may double or halve a size.
_RADIUS = 6
# The interpreter's time goes with the number of blocks, and hardly with their size.
_MOST_BLOCKS = 8
_MOST_ELEMENTS = 1 << 16
# The blocks that share a row of a cooperative reduction each take a thread, and cannot use a tape.
_MOST_PEERS = 4
# Coordinate descent leaves these kinds of kernel as they are.
_NOT_TUNED = ("TEMPLATE", "USER_AUTOTUNE", "FIXED")


def choose(kernel: Any, grid_of: Callable[[Any], tuple[int, ...]]) -> Any:
    """One of the kernel's configs, or one that coordinate descent can reach from there."""
    configs = [*map(_with_few_peers, kernel.configs)]
    if seed == 0:
        return configs[0]

    def blocks(config: Any) -> int:
        trips = (
            -(-hint // config.kwargs.get(f"{prefix.upper()}BLOCK", hint))
            for prefix, hint in (kernel.size_hints or {}).items()
            if prefix.startswith("r")
        )
        return math.prod(grid_of(config)) * math.prod(trips)

    # The draws do not depend on the kernel's name or text, which change as a program is reduced.
    rng = random.Random(seed)
    tried = [configs[0]]
    for _ in range(_DRAWS):
        if config := _neighbour(kernel, rng.choice(configs), rng):
            if blocks(config) <= _MOST_BLOCKS:
                return config
            tried.append(config)
    return min(tried, key=blocks)


def _with_few_peers(config: Any) -> Any:
    if config.kwargs.get("RSPLIT", 1) > _MOST_PEERS:
        config = copy.deepcopy(config)
        config.kwargs["RSPLIT"] = _MOST_PEERS
    return config


def _neighbour(kernel: Any, start: Any, rng: random.Random) -> Any:
    if kernel.heuristic_type.name in _NOT_TUNED:
        return start
    tuner = kernel.coordesc_tuner
    config = copy.deepcopy(start)
    names = [name for name in tuner.tunable_fields if name in config.kwargs and "BLOCK" in name]
    for name in names:
        sizes = tuner.get_neighbour_values(name, config.kwargs[name], _RADIUS, include_self=True)
        # In older releases the tuner learns of this minimum only when a config fails to compile.
        least = (kernel.inductor_meta.get("tma_min_block_sizes") or {}).get(name, 1)
        config.kwargs[name] = max(least, rng.choice(sizes))
    fits = math.prod(config.kwargs[name] for name in names) <= _MOST_ELEMENTS
    # In older releases every combination is valid.
    is_valid = not hasattr(tuner, "is_valid_config") or tuner.is_valid_config(config)
    return config if fits and is_valid else None
