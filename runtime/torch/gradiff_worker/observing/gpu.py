"""Handles what is special about a GPU: late errors, its random generator and CUDA graphs."""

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
    """Returns the state of the GPU's generator, or nothing if the GPU has drawn no number yet.

    Compiling alone may start CUDA, and that must not make the state differ from eager's.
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
