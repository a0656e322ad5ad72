"""Decides what computes an op in float64: the op itself, a substitute, or nothing.

Trying the op and waiting for an error is not enough. A kernel that passes raw pointers to a library
may read float64 as another dtype: cuDNN's attention reads everything but bfloat16 as float16.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch

from gradiff_worker.float64 import attention
from gradiff_worker.float64.composites import has_kernel

# A substitute takes an op's arguments by name, and returns the first few of the op's results.
Substitute = Callable[[dict[str, Any]], list[torch.Tensor]]

# An op with a kernel under one of these dispatch keys checks its dtype, and raises an error for a
# dtype that it does not support.
_PORTABLE_KEYS = (
    "CPU",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# Ops that call a vendor's library or multiply quantized matrices never get float64.
_FIXED_DTYPES = re.compile(r"cudnn|miopen|mkldnn|onednn|_scaled_\w*mm|_grouped_mm|pack_mm")
# On a GPU, the fused optimizers read their step counts as float32 without checking.
_FIXED_DTYPES_ON_GPU = re.compile(r"aten::_fused_(adam|adagrad|sgd)")
# These GPU-only ops have float64 kernels, and no workspace whose layout depends on the dtype.
_GPU_OPS_WITH_FLOAT64 = {
    "aten::_conv_depthwise2d",
    "aten::_fused_rms_norm_backward",
    "aten::_thnn_fused_gru_cell",
    "aten::_thnn_fused_gru_cell_backward",
    "aten::_thnn_fused_lstm_cell",
    "aten::_thnn_fused_lstm_cell_backward_impl",
    "aten::conv_depthwise3d",
    "aten::cudnn_affine_grid_generator",
    "aten::cudnn_affine_grid_generator_backward",
    "aten::cudnn_convolution",
    "aten::cudnn_convolution_transpose",
    "aten::cudnn_grid_sampler",
    "aten::cudnn_grid_sampler_backward",
}
_ATTENTION = re.compile(r"aten::_scaled_dot_product_(cudnn|efficient|flash)_attention(_backward)?")


@functools.cache
def accepts_float64(op: Any, on_gpu: bool) -> bool:
    """Whether the op, given float64, either computes in it or raises."""
    name = op.name()
    if name in _GPU_OPS_WITH_FLOAT64:
        return True
    if _FIXED_DTYPES.search(name):
        return False
    # A custom op may launch a kernel for one dtype, whatever key it is registered under.
    if on_gpu and (op.namespace not in ("aten", "prims") or _FIXED_DTYPES_ON_GPU.match(name)):
        return False
    return any(has_kernel(op, key) for key in _PORTABLE_KEYS) or not has_kernel(op, "CUDA")


def substitute_for(op: Any, arguments: dict[str, Any]) -> Substitute | None:
    """Returns a float64 implementation of a call whose op refuses float64, if there is one."""
    name = op.name()
    if (match := _ATTENTION.fullmatch(name)) and attention.can_compute(arguments):
        function = attention.backward if match[2] else attention.forward
        return functools.partial(function, aligns_last=match[1] == "flash")
    return {
        "aten::cudnn_batch_norm": _batch_norm,
        "aten::cudnn_batch_norm_backward": _batch_norm_backward,
    }.get(name)


def _batch_norm(arguments: dict[str, Any]) -> list[torch.Tensor]:
    names = "input weight bias running_mean running_var training exponential_average_factor epsilon"
    return list(torch.ops.aten.native_batch_norm(*(arguments[name] for name in names.split())))


def _batch_norm_backward(arguments: dict[str, Any]) -> list[torch.Tensor]:
    # Autograd calls cuDNN's batch norm backward only in training mode. Despite its name, `save_var`
    # holds the inverse of the standard deviation.
    names = "grad_output input weight running_mean running_var save_mean save_var"
    return list(
        torch.ops.aten.native_batch_norm_backward(
            *(arguments[name] for name in names.split()), True, arguments["epsilon"], [True] * 3
        )
    )
