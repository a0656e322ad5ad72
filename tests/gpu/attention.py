"""A healthy training step through causal and masked attention, under bfloat16 autocast."""

import torch
import torch.nn.functional as F
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
projection = nn.Linear(128, 3 * 128).to(device)


@torch.compile
def attend(x, mask):
    q, k, v = projection(x).unflatten(-1, (3, 2, 64)).permute(2, 0, 3, 1, 4)
    causal = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    # Memory-efficient attention must pad this mask, as its length (21) is not a multiple of 8.
    masked = F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
    return (causal + masked).relu()


x = torch.randn(2, 21, 128, device=device)
mask = torch.randn(21, 21, device=device)
with torch.autocast(device, dtype=torch.bfloat16):
    y = attend(x, mask)
y.float().square().mean().backward()
