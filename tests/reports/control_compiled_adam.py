"""Five healthy training steps in which only Adam's update is compiled."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
update = torch.compile(optimizer.step)

x, target = torch.randn(32, 8), torch.randn(32, 1)
for _ in range(5):
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), target)
    loss.backward()
    update()
