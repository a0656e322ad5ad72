"""Decides whether an op can run on float64 tensors, and supplies stand-ins for some that cannot.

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

# A function that computes an op in float64 in place of the op's own kernel. It takes the op's
# arguments by name and returns a list of the op's results, which may omit the last ones.
Substitute = Callable[[dict[str, Any]], list[torch.Tensor]]

# It is safe to try float64 on an op that has a kernel under one of these dispatch keys, because
# such an op raises an error for a dtype that it does not support.
_PORTABLE_KEYS = (
    "CPU",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# Ops with these names are not run in float64. They call a vendor's library or multiply quantized
# matrices, and may misread float64 data as another dtype.
_FIXED_DTYPES = re.compile(r"cudnn|miopen|mkldnn|onednn|_scaled_\w*mm|_grouped_mm|pack_mm")
# The fused optimizers are not run in float64 on a GPU, because there they read their `step` tensors
# as float32 without checking the dtype.
_FIXED_DTYPES_ON_GPU = re.compile(r"aten::_fused_(adam|adagrad|sgd)")
# These GPU-only ops are safe to run in float64. Each has a float64 kernel, and none uses a scratch
# tensor whose layout depends on the dtype.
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
    """Whether it is safe to pass float64 tensors to the op.

    It is safe if the op either computes in float64 or raises an error, and never misreads the data.
    """
    name = op.name()
    if name in _GPU_OPS_WITH_FLOAT64:
        return True
    if _FIXED_DTYPES.search(name):
        return False
    # A user-defined op is not given float64 on a GPU, because it may launch a kernel that assumes
    # another dtype without checking.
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
    # `training` is passed as True, because autograd calls cuDNN's batch norm backward only in
    # training mode. Despite its name, `save_var` holds the inverse of the standard deviation, which
    # is what `native_batch_norm_backward` expects.
    names = "grad_output input weight running_mean running_var save_mean save_var"
    return list(
        torch.ops.aten.native_batch_norm_backward(
            *(arguments[name] for name in names.split()), True, arguments["epsilon"], [True] * 3
        )
    )
