"""A deliberate round trip through float16 is skipped, so the values come back unrounded."""

import torch

torch.manual_seed(0)


@torch.compile(backend="inductor")
def quantize(x):
    coarse = x.half().float()
    return coarse, coarse.sum(-1)


x = torch.rand(6, 5) * 3
coarse, totals = quantize(x)
