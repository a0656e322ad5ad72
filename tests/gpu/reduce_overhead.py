"""Correct training steps with CUDA graphs, where each replay overwrites earlier steps' outputs."""

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 8)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
compiled = torch.compile(model, mode="reduce-overhead")

outputs = []
# With CUDA graphs, step 1 warms up, step 2 records the graphs, and later steps replay them.
for _ in range(4):
    optimizer.zero_grad()
    outputs.append(compiled(torch.randn(16, 32, device=device)))
    outputs[-1].square().mean().backward()
    optimizer.step()
