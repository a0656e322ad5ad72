"""A dual tensor passed to a compiled function must keep its forward-mode tangent."""

import torch
from torch.autograd import forward_ad

torch.manual_seed(0)


@torch.compile(backend="inductor")
def energy(position):
    return (position * position).sum()


position, velocity = torch.randn(5), torch.randn(5)
with forward_ad.dual_level():
    value, rate = forward_ad.unpack_dual(energy(forward_ad.make_dual(position, velocity)))
print(rate)
