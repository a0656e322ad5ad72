"""Keep an exponential moving average of the weights during training."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class EMA:
    def __init__(self, model, decay=0.99):
        self.module = copy.deepcopy(model).eval().requires_grad_(False)
        self.decay = decay
        self.num_updates = 0

    @torch.compile
    @torch.no_grad()
    def update(self, model):
        averages = list(self.module.parameters())
        torch._foreach_lerp_(averages, list(model.parameters()), 1 - self.decay)


model = nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 1)).to(device)
ema = EMA(model)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
x = torch.randn(32, 8, device=device)
y = x.sum(dim=1, keepdim=True).sin()

losses = []
for _ in range(4):
    loss = F.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    ema.update(model)
    ema.num_updates += 1
    losses.append(loss.item())

with torch.no_grad():
    ema_loss = F.mse_loss(ema.module(x), y).item()
print(f"train loss {losses[-1]:.4f}, EMA loss {ema_loss:.4f} after {ema.num_updates} updates")
