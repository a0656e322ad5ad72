"""Handles what is special about a GPU: asynchronous errors, its random state and CUDA graphs."""

import torch


def synchronize() -> None:
    """Waits for the GPU's kernels, whose errors are raised only by such a wait."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_broken() -> bool:
    """Whether every CUDA call now fails, as after an illegal access or a device assertion."""
    try:
        synchronize()
    except RuntimeError:
        return True
    return False


def random_state() -> list[torch.Tensor]:
    """Returns a list that holds the GPU's random state, or [] if the GPU has drawn no number yet.

    Whether CUDA has started is not the test, because compiling alone may start it. A compiled run
    would then report a state where the eager run reports none.
    """
    has_drawn = torch.cuda.is_initialized() and _generator().get_offset() != 0
    return [_generator().get_state()] if has_drawn else []


def set_random_state(state: list[torch.Tensor]) -> None:
    if state:
        torch.cuda.set_rng_state(state[0])
    elif torch.cuda.is_initialized():
        _generator().set_offset(0)


def _generator() -> torch.Generator:
    return torch.cuda.default_generators[torch.cuda.current_device()]


def is_overwritten(tensor: torch.Tensor) -> bool:
    """Whether the tensor is unreadable because the CUDA graph that produced it has run again."""
    try:
        if tensor.layout == torch.strided:
            tensor.untyped_storage().data_ptr()
    except RuntimeError as error:
        return "CUDAGraphs" in str(error)
    return False


def is_replayed_output(tensor: torch.Tensor) -> bool:
    """Whether the tensor came from a CUDA graph's replay, and so the next replay rewrites it."""
    return (
        tensor.is_cuda
        and tensor.layout == torch.strided
        and not torch._C._has_Standard_Deleter(tensor.untyped_storage()._cdata)
    )
