"""A forward hook added after the first compiled call never fills its dictionary."""

import torch
from torch import nn

torch.manual_seed(0)

network = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
model = torch.compile(network, backend="inductor")
x = torch.randn(6, 8)
before = model(x)

activations = {}


def keep(module, inputs, output):
    activations["hidden"] = output.detach()


network[0].register_forward_hook(keep)
after = model(x)
print(list(activations))
