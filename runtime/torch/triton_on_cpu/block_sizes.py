"""Picks block sizes as Inductor's autotuners could. A kernel's result must not depend on them."""

import copy
import math
import random
from collections.abc import Callable
from typing import Any

# `triton_on_cpu.choose_block_sizes` sets this seed.
seed = 0

_DRAWS = 8
# Inductor's coordinate descent tuner may double or halve a block size up to this many times.
_RADIUS = 6
# Few blocks are preferred, because the interpreter's time grows with their number and not their
# size.
_MOST_BLOCKS = 8
_MOST_ELEMENTS = 1 << 16
# A cooperative reduction splits a row among at most this many blocks, because each such block needs
# a thread and cannot replay a tape.
_MOST_BLOCKS_PER_ROW = 4
# Inductor's coordinate descent tuner never changes the block sizes of these kinds of kernel.
_NOT_TUNED = ("TEMPLATE", "USER_AUTOTUNE", "FIXED")


def choose(kernel: Any, grid_of: Callable[[Any], tuple[int, ...]]) -> Any:
    """Returns one of the kernel's configs, or one that coordinate descent could reach from them."""
    configs = [*map(_with_few_blocks_per_row, kernel.configs)]
    if seed == 0:
        return configs[0]

    def blocks(config: Any) -> int:
        trips = (
            math.ceil(hint / config.kwargs.get(f"{prefix.upper()}BLOCK", hint))
            for prefix, hint in (kernel.size_hints or {}).items()
            if prefix.startswith("r")
        )
        return math.prod(grid_of(config)) * math.prod(trips)

    # The choice ignores the kernel's name and text, so it stays the same while a program is
    # reduced.
    rng = random.Random(seed)
    tried = [configs[0]]
    for _ in range(_DRAWS):
        if config := _neighbour(kernel, rng.choice(configs), rng):
            if blocks(config) <= _MOST_BLOCKS:
                return config
            tried.append(config)
    return min(tried, key=blocks)


def _with_few_blocks_per_row(config: Any) -> Any:
    if config.kwargs.get("RSPLIT", 1) > _MOST_BLOCKS_PER_ROW:
        config = copy.deepcopy(config)
        config.kwargs["RSPLIT"] = _MOST_BLOCKS_PER_ROW
    return config


def _neighbour(kernel: Any, start: Any, rng: random.Random) -> Any:
    if kernel.heuristic_type.name in _NOT_TUNED:
        return start
    tuner = kernel.coordesc_tuner
    config = copy.deepcopy(start)
    names = [name for name in tuner.tunable_fields if name in config.kwargs and "BLOCK" in name]
    for name in names:
        sizes = tuner.get_neighbour_values(name, config.kwargs[name], _RADIUS, include_self=True)
        # In older PyTorch releases the tuner may offer a size below the minimum that TMA needs.
        least = (kernel.inductor_meta.get("tma_min_block_sizes") or {}).get(name, 1)
        config.kwargs[name] = max(least, rng.choice(sizes))
    fits = math.prod(config.kwargs[name] for name in names) <= _MOST_ELEMENTS
    # Older PyTorch releases have no `is_valid_config`, and accept every combination of sizes.
    is_valid = not hasattr(tuner, "is_valid_config") or tuner.is_valid_config(config)
    return config if fits and is_valid else None
