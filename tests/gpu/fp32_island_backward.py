"""pytorch#179804: the backward of a float32 region within bfloat16 autocast runs in bfloat16."""

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"


@torch.compile
def project(x, w):
    with torch.autocast(device, enabled=False):
        return x @ w


x = torch.randn(64, 256, device=device, requires_grad=True)
w = torch.randn(256, 32, device=device, requires_grad=True)
with torch.autocast(device, dtype=torch.bfloat16):
    y = project(x, w)
y.backward(torch.randn(64, 32, device=device))
