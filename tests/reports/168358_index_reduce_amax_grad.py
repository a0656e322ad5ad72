"""The gradient of index_reduce with amax contains inf."""

import torch

torch.manual_seed(0)


@torch.compile(backend="inductor")
def group_max(values, group):
    start = torch.full((1,), -torch.inf)
    return start.index_reduce(0, group, values, "amax", include_self=False)


values = torch.randn(6, requires_grad=True)
y = group_max(values, torch.zeros(6, dtype=torch.long))
y.sum().backward()
