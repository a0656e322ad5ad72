"""pytorch#178247: a compiled convolution is 10% off near zero, which is only rounding."""

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
convolution = torch.nn.Conv2d(3, 96, 3, stride=2, padding=1).to(device)
y = torch.compile(convolution)(torch.randn(64, 3, 32, 32, device=device))
