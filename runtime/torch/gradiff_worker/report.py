"""Turns tensors, global state and exceptions into messages."""

import ctypes
import dis
import hashlib
import os
import traceback
from collections.abc import Iterable
from typing import Any

import torch

from gradiff_worker import gpu, interpreter
from gradiff_worker.wire import Message, Wire, text

_WIRE_DTYPES = {
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
}

# What the CPU's allocator, CUDA, cuBLAS and cuDNN say in a plain RuntimeError.
_NO_MEMORY = ("can't allocate memory", "out of memory", "_STATUS_ALLOC_FAILED", "ALLOCATION_FAILED")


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


# As source, because a repro must read them too.
_STATE = {
    name: (source, compile(source, name, "eval")) for name, source in _state_expressions().items()
}


def global_state() -> list[Message]:
    return [
        {"name": name, "expression": source, "value": str(eval(code))}
        for name, (source, code) in _STATE.items()
    ]


def random_state() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *gpu.random_state()]


def set_random_state(state: list[torch.Tensor]) -> None:
    torch.set_rng_state(state[0])
    gpu.set_random_state(state[1:])


def digest(tensors: Iterable[torch.Tensor]) -> str:
    return hashlib.sha1(b"".join(_bytes_of(tensor) for tensor in tensors)).hexdigest()


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values lie in one storage that can be read."""
    return (
        tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and torch._C._has_storage(tensor)
        and not torch._is_functional_tensor(tensor)
    )


def strided(tensor: torch.Tensor) -> torch.Tensor:
    """The values of a sparse or quantized tensor as an ordinary one."""
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The values on the CPU, contiguous, and in a dtype that gradiff knows."""
    tensor = strided(tensor.detach())
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype not in _WIRE_DTYPES:
        tensor = tensor.to(torch.bfloat16 if tensor.is_floating_point() else torch.int64)
    # `clone` gives the storage that a lazy zero or negation lacks.
    lazy = tensor._is_zerotensor() or tensor.is_neg()
    return (tensor.clone() if lazy else tensor).cpu().contiguous()


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Both must come from `dense`."""
    # A single element may have any stride, which `view` refuses.
    left, right = (t.as_strided((t.numel(),), (1,)).view(torch.uint8) for t in (a, b))
    return torch.equal(left, right)


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    """Valid for as long as the contiguous `tensor` lives."""
    if not tensor.nbytes:
        return memoryview(b"")
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())).cast("B")


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def send_tensor(wire: Wire, tensor: torch.Tensor | None, **fields: Any) -> None:
    if tensor is None:
        wire.send({"type": "tensor", **fields})
        return
    values = dense(tensor)
    fields.setdefault("dtype", _name(tensor.dtype))
    fields.update(
        stored_as=_name(values.dtype),
        shape=list(values.shape),
        requires_grad=tensor.requires_grad,
    )
    wire.send({"type": "tensor", **fields}, _bytes_of(values))


def send_twins(wire: Wire, label: str, twins: torch.Tensor, unfollowed: str) -> None:
    """`twins` has one row for each run. `unfollowed` names an op that they could not follow."""
    values = dense(twins).double()
    wire.send({"type": "twins", "label": label, "unfollowed": unfollowed}, _bytes_of(values))


def aliases(tensors: Iterable[tuple[str, torch.Tensor | None]]) -> dict[str, str]:
    """For each tensor whose memory overlaps an earlier one's, the label of the first such."""
    spans: list[tuple[str, int, int]] = []
    found = {}
    for label, tensor in tensors:
        if tensor is None or not tensor.numel() or not is_plain(tensor) or tensor._is_zerotensor():
            continue
        reach = sum(
            (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
        start = tensor.data_ptr()
        end = start + (reach + 1) * tensor.element_size()
        earlier = [other for other, low, high in spans if low < end and start < high]
        if earlier:
            found[label] = earlier[0]
        spans.append((label, start, end))
    return found


def failure(error: BaseException, user_file: str) -> Message:
    if reason := interpreter.reason_to_skip(error):
        return {"unsupported": text(reason.partition("\n")[0])}
    # The compiler wraps what its parts raise, and the inner error names the cause.
    cause = getattr(error, "inner_exception", None) or error
    # This one says the same of every op that fails on fake tensors.
    if isinstance(cause, torch._dynamo.exc.TorchRuntimeError):
        while cause.__context__:
            cause = cause.__context__
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == user_file]
    innermost = (traceback.extract_tb(cause.__traceback__) or frames or traceback.extract_stack())[
        -1
    ]
    declined = (
        torch._dynamo.exc.Unsupported,
        torch._dynamo.exc.UserError,
        torch._dynamo.exc.FailOnRecompileLimitHit,
    )
    return {
        "type": type(cause).__name__,
        # What Dynamo appends would otherwise be all that a bare assertion says.
        "message": text(cause).partition("\nfrom user code:")[0],
        "line": lines[-1] if lines else 0,
        "function": text(f"{os.path.basename(innermost.filename)}:{innermost.name}"),
        "declined": isinstance(error, declined),
        "own_check": _is_own_check(error),
        "no_memory": isinstance(cause, MemoryError | torch.OutOfMemoryError)
        or any(phrase in str(cause) for phrase in _NO_MEMORY),
    }


def _is_own_check(error: BaseException) -> bool:
    """Whether the user's code chose to stop, as a failed comparison does."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or isinstance(error, SystemExit):
        return True
    module = str(trace.tb_frame.f_globals.get("__name__"))
    in_pytorch = module.startswith("torch") and not module.startswith("torch.testing")
    raised = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
    return raised and not in_pytorch
