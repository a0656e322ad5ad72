"""What a worker must do differently once it has used a GPU."""

import torch


def synchronize() -> None:
    """Kernels run later than they are launched, so their errors show only after a wait."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_broken() -> bool:
    """After an illegal access or a failed device assertion, every later call fails too."""
    try:
        synchronize()
    except RuntimeError:
        return True
    return False


def random_state() -> list[torch.Tensor]:
    """Empty until the GPU has drawn a number, since compiling alone may start CUDA."""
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
    """Whether it is an output of a CUDA graph that has run again since, and cannot be read."""
    try:
        if tensor.layout == torch.strided:
            tensor.untyped_storage().data_ptr()
    except RuntimeError as error:
        return "CUDAGraphs" in str(error)
    return False


def is_replayed_output(tensor: torch.Tensor) -> bool:
    """Whether it is an output of a CUDA graph's replay, which the next replay silently rewrites."""
    return (
        tensor.is_cuda
        and tensor.layout == torch.strided
        and not torch._C._has_Standard_Deleter(tensor.untyped_storage()._cdata)
    )
