"""The gradient of a weight under spectral_norm is wrong until the power iteration converges."""

import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

torch.manual_seed(0)

layer = spectral_norm(nn.Linear(2, 16))
with torch.no_grad():
    layer.parametrizations.weight.original.copy_(torch.randn(16, 2))

model = torch.compile(layer, backend="inductor")
model(torch.randn(4, 2)).square().sum().backward()
