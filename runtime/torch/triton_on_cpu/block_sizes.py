"""Picks block sizes as Inductor's autotuners could. A kernel's result must not depend on them."""

import copy
import math
import random
from collections.abc import Callable
from typing import Any

# The seed for the random choice of kernels' block sizes. With 0, each kernel uses Inductor's first
# config. `triton_on_cpu.choose_block_sizes` sets it.
seed = 0

_DRAWS = 8
# How many times a block size may be doubled or halved from Inductor's choice. Inductor's coordinate
# descent tuner could reach the sizes in this range.
_RADIUS = 6
# Block sizes that split a kernel's work into at most this many blocks are preferred, because the
# interpreter's time grows with the number of blocks and not with their size.
_MOST_BLOCKS = 8
_MOST_ELEMENTS = 1 << 16
# A cooperative reduction splits each row among blocks that wait for each other. Their number is
# capped because they are slow: each needs its own thread, and cannot use the replay in tape.py.
_MOST_BLOCKS_PER_ROW = 4
# Inductor's coordinate descent tuner never changes the block sizes of these kinds of kernel.
_NOT_TUNED = ("TEMPLATE", "USER_AUTOTUNE", "FIXED")


def choose(kernel: Any, grid_of: Callable[[Any], tuple[int, ...]]) -> Any:
    """Returns the config, which holds the block sizes, for one launch of an Inductor kernel.

    It is one of the kernel's own configs, or a random variation that Inductor's coordinate descent
    tuner could reach from one of them.
    """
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

    # The random choice of block sizes depends on the seed and not on the kernel's name or text.
    # Those change while gradiff reduces a program, and the block sizes should not change with them.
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
        # A kernel that uses TMA (the GPU's Tensor Memory Accelerator) has minimum block sizes. The
        # tuner of older PyTorch releases may offer smaller ones, so enforce the minimum here.
        least = (kernel.inductor_meta.get("tma_min_block_sizes") or {}).get(name, 1)
        config.kwargs[name] = max(least, rng.choice(sizes))
    fits = math.prod(config.kwargs[name] for name in names) <= _MOST_ELEMENTS
    # Older PyTorch releases have no `is_valid_config`, and accept every combination of sizes.
    is_valid = not hasattr(tuner, "is_valid_config") or tuner.is_valid_config(config)
    return config if fits and is_valid else None
