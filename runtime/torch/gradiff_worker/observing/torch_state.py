"""Reads PyTorch's global modes, and reads and sets the state of its random generators."""

import torch

from gradiff_worker.observing import gpu
from gradiff_worker.wire import Message


def _state_expressions() -> dict[str, str]:
    expressions = {
        "grad mode": "torch.is_grad_enabled()",
        "inference mode": "torch.is_inference_mode_enabled()",
    }
    for device in ("cpu", "cuda"):
        expressions[f"{device} autocast"] = f'torch.is_autocast_enabled("{device}")'
        expressions[f"{device} autocast dtype"] = f'torch.get_autocast_dtype("{device}")'
    expressions["autocast weight cache"] = "torch.is_autocast_cache_enabled()"
    expressions["autocast nesting depth"] = (
        "min(torch.autocast_increment_nesting(), torch.autocast_decrement_nesting())"
    )
    return expressions


# Maps the name of each global mode, such as grad mode, to a Python expression that reads it. The
# expression is kept both as text, which a repro contains, and as a code object to evaluate.
_STATE = {
    name: (source, compile(source, name, "eval")) for name, source in _state_expressions().items()
}


def global_state() -> list[Message]:
    return [
        {"name": name, "expression": source, "value": str(eval(code))}
        for name, (source, code) in _STATE.items()
    ]


def get_random_state() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *gpu.random_state()]


def set_random_state(state: list[torch.Tensor]) -> None:
    torch.set_rng_state(state[0])
    gpu.set_random_state(state[1:])
