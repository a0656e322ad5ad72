"""Adds the further error that a GPU's kernels may make under PyTorch's precision settings.

The model follows the documentation of PyTorch, Triton and cuBLAS. docs/oracle.md lists each effect.
"""

import dataclasses
import math
from typing import Any

import torch

from gradiff_worker.float64.noise import table
from gradiff_worker.float64.noise.amounts import Amounts

_PRODUCT_CLASSES = ("product", "biased_product")
# These ops multiply matrices internally, so they use TF32 whenever `matmul` is allowed to.
_OPS_WITH_PRODUCTS = {
    "_addmm_activation",
    "_cdist_forward",
    "_euclidean_dist",
    "_native_multi_head_attention",
    "_transformer_encoder_layer_fwd",
    "_trilinear",
    "affine_grid_generator",
    "affine_grid_generator_backward",
    "conv_tbc",
}
_OTHER_CONVOLUTIONS = {"_convolution", "cudnn_convolution", "cudnn_convolution_transpose"}
# The classes of ops, as named in table.json, that may flush subnormals to zero on a GPU. Triton
# does so in math functions from CUDA's libdevice, but not in plain arithmetic or comparisons.
_FLUSHING_CLASSES = (
    "function",
    "stepwise",
    "cancelling",
    "saturating",
    "guarded",
    "fused",
    "norm",
    "attention_weights",
)
_FLUSHING_OPS = ("_softmax", "ceil", "floor")
# A tensor core adds this many terms to its accumulator at a time.
_TERMS_PER_STEP = 16
# cuBLAS may split the sum in a matrix product into chunks, and round each chunk to half precision.
# It does not document the chunks' size or number, so these two limits are estimates.
_FEWEST_TERMS_PER_SPLIT = 64
_MOST_SPLITS = 32


def is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def uses_tf32(name: str, noise_class: str) -> bool:
    # `fp32_precision` also reflects the older `allow_tf32` switches and the global setting. Reading
    # `allow_tf32` instead would raise once a program has used both kinds of switch.
    if noise_class == "convolution" or name in _OTHER_CONVOLUTIONS:
        return torch.backends.cudnn.conv.fp32_precision == "tf32"
    multiplies = noise_class in _PRODUCT_CLASSES or name in _OPS_WITH_PRODUCTS
    return multiplies and torch.backends.cuda.matmul.fp32_precision == "tf32"


def widen(
    amounts: Amounts, name: str, noise_class: str, dtype: torch.dtype, arguments: dict[str, Any]
) -> Amounts:
    """Returns an op's simulated rounding errors on a GPU, given `amounts`, those on a CPU."""
    if dtype == torch.float64:
        return amounts
    if noise_class in _FLUSHING_CLASSES or name in _FLUSHING_OPS:
        amounts = dataclasses.replace(amounts, flushes=True)
    if dtype == torch.float32 and uses_tf32(name, noise_class):
        return dataclasses.replace(amounts, partials=table.CONSTANTS.tf32_epsilon, truncates=True)
    if dtype not in (torch.float16, torch.bfloat16) or noise_class not in _PRODUCT_CLASSES:
        return amounts
    epsilon = torch.finfo(dtype).eps
    roundings = _partial_sums(dtype, factors(noise_class, arguments)[0].shape[-1])
    # The relative error from rounding a matrix product's partial sums n times grows as sqrt(n). The
    # factor 1/8 matches a simulation. The error is applied both to the operands, for sums
    # whose terms cancel, and to the result, for sums whose terms all have one sign.
    partial = epsilon * math.sqrt(roundings) / 8 if roundings > 1 else 0
    least = epsilon * table.CONSTANTS.gpu_half_partials
    return dataclasses.replace(
        amounts, partials=max(least, partial), results=amounts.results + partial
    )


def factors(noise_class: str, arguments: dict[str, Any]) -> list[torch.Tensor]:
    """Returns the operands that a product or convolution multiplies, which leaves out the bias."""
    others = ("bias", "out", "self") if noise_class == "biased_product" else ("bias", "out")
    return [
        value
        for name, value in arguments.items()
        if isinstance(value, torch.Tensor) and name not in others
    ]


def _partial_sums(dtype: torch.dtype, terms: int) -> int:
    """Returns how many times cuBLAS may round a sum of `terms` terms to half precision."""
    settings = torch.backends.cuda.matmul
    if dtype == torch.float16 and settings.allow_fp16_accumulation:
        return math.ceil(terms / _TERMS_PER_STEP)
    reduces_in_half = (
        settings.allow_fp16_reduced_precision_reduction
        if dtype == torch.float16
        else settings.allow_bf16_reduced_precision_reduction
    )
    return min(terms // _FEWEST_TERMS_PER_SPLIT, _MOST_SPLITS) if reduces_in_half else 1
