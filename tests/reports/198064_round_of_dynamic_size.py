"""Rounding a dynamic length to the nearest ten leaves it unchanged."""

import torch

torch.manual_seed(0)


@torch.compile(backend="eager", dynamic=True)
def centre(tokens):
    padded_length = round(tokens.shape[0], -1)
    return tokens - tokens.mean(), padded_length


centred, padded_length = centre(torch.randn(17))
print(padded_length)
