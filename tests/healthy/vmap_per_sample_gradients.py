"""Clip per-sample gradients and add noise, as DP-SGD does."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, vmap

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
MAX_NORM, NOISE, LR = 1.0, 0.5, 0.1

model = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 3)).to(device)
params = {name: p.detach() for name, p in model.named_parameters()}


def sample_loss(params, x, y):
    logits = functional_call(model, params, (x.unsqueeze(0),))
    return F.cross_entropy(logits, y.unsqueeze(0))


@torch.compile
def clipped_gradients(params, x, y):
    grads = vmap(grad(sample_loss), in_dims=(None, 0, 0))(params, x, y)
    norms = torch.cat([g.flatten(1) for g in grads.values()], dim=1).norm(dim=1)
    factor = (MAX_NORM / (norms + 1e-6)).clamp(max=1.0)
    return {name: torch.einsum("b,b...->...", factor, g) for name, g in grads.items()}, norms


for step in range(3):
    x = torch.randn(8, 6, device=device)
    y = torch.randint(3, (8,), device=device)
    summed, norms = clipped_gradients(params, x, y)
    for name, g in summed.items():
        params[name] -= LR * (g + NOISE * MAX_NORM * torch.randn_like(g)) / len(x)
    clipped = (norms > MAX_NORM).sum().item()
    print(f"step {step}: median norm {norms.median().item():.3f}, {clipped} samples clipped")
