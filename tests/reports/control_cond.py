"""A healthy torch.cond takes each of its branches once, forward and backward."""

import torch

torch.manual_seed(0)


@torch.compile(backend="inductor")
def squash(x, weight):
    hidden = x @ weight
    return torch.cond(x.sum() > 0, lambda h: h.tanh() * 3, lambda h: h.sigmoid() - 1, (hidden,))


weight = torch.randn(8, 16, requires_grad=True)
for shift in (1.0, -1.0):
    weight.grad = None
    y = squash(torch.randn(4, 8) + shift, weight)
    y.square().mean().backward()
