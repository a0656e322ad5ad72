"""A healthy training step and an inference call, with TF32 in convolutions and matmuls."""

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cuda.matmul.allow_tf32 = True
torch.backends.cudnn.allow_tf32 = True

model = nn.Sequential(
    nn.Conv2d(16, 32, 3, padding=1),
    nn.BatchNorm2d(32),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3, stride=2),
    nn.Flatten(),
    nn.Linear(32 * 3 * 3, 8),
).to(device)
compiled = torch.compile(model)
images = torch.randn(8, 16, 8, 8, device=device)

compiled(images).square().mean().backward()
model.eval()
with torch.inference_mode():
    scores = compiled(images)
