"""Shows, with PyTorch alone, four ways in which eager on the CPU contradicts itself.

Each has an entry in ../findings/ whose name starts with eager_.
"""

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def batch_norm_layout() -> None:
    """The same cotangent in two layouts, against central differences in float64."""
    torch.manual_seed(0)
    x = torch.randn(1, 3, 2, 4, dtype=torch.float64, requires_grad=True)
    permuted = torch.randn(2, 4, 1, 3, dtype=torch.float64).permute(2, 3, 0, 1)

    def loss(point: torch.Tensor) -> torch.Tensor:
        return (functional.instance_norm(point) * permuted).sum()

    steps = 1e-6 * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    slopes = torch.stack([(loss(x + step) - loss(x - step)) / 2e-6 for step in steps])
    for name, cotangent in [("contiguous", permuted.contiguous()), ("permuted", permuted)]:
        (gradient,) = torch.autograd.grad(functional.instance_norm(x), x, cotangent)
        error = (gradient.flatten() - slopes).abs().max().item()
        print(f"instance_norm, {name} cotangent: {error:.1e} from finite differences")


def attention_nonfinite() -> None:
    """A NaN query makes every score NaN, and so the result too."""
    query = torch.full((1, 1, 1, 2), torch.nan, dtype=torch.float64)
    keys = torch.ones(1, 1, 2, 2, dtype=torch.float64)
    for kernel in [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION]:
        with sdpa_kernel(kernel):
            result = functional.scaled_dot_product_attention(query, keys, keys)
        print(f"attention of a NaN query, {kernel.name}: {result.flatten().tolist()}")


def gradient_at_nan() -> None:
    """All 65 elements are equal, and so should their gradients be."""
    for op in [functional.elu, functional.hardtanh, functional.relu6]:
        x = torch.full((65,), torch.nan, dtype=torch.float64, requires_grad=True)
        (gradient,) = torch.autograd.grad(op(x), x, torch.ones_like(x))
        print(f"{op.__name__} at NaN: first gradient {gradient[0]}, last {gradient[-1]}")


def autocast_cache() -> None:
    """The cache is only meant to save time."""
    weight = torch.ones(2, 2, requires_grad=True)
    for cached in [False, True]:
        with torch.autocast("cpu", torch.float16, cache_enabled=cached):
            with torch.autocast("cpu", torch.bfloat16):
                weight.mm(weight)
            print(f"mm under float16 autocast, cache_enabled={cached}: {weight.mm(weight).dtype}")


if __name__ == "__main__":
    batch_norm_layout()
    attention_nonfinite()
    gradient_at_nan()
    autocast_cache()
