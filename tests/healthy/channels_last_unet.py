"""Train a channels-last U-Net with activation checkpointing in bfloat16."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


def block(in_channels, out_channels, stride=1):
    conv = nn.Conv2d(in_channels, out_channels, 3, stride=stride, padding=1)
    return nn.Sequential(conv, nn.GroupNorm(2, out_channels), nn.SiLU())


class UNet(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.down = block(width, 2 * width, stride=2)
        self.up = block(3 * width, width)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, x):
        skip = self.stem(x)
        x = checkpoint(self.down, skip, use_reentrant=False)
        x = F.interpolate(x, scale_factor=2, mode="nearest")
        x = checkpoint(self.up, torch.cat([x, skip], dim=1), use_reentrant=False)
        return self.head(x)


model = torch.compile(UNet().to(device, memory_format=torch.channels_last))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

for step in range(2):
    images = torch.randn(2, 3, 8, 8, device=device).to(memory_format=torch.channels_last)
    masks = (images.mean(dim=1, keepdim=True) > 0).float()
    with torch.autocast(device, dtype=torch.bfloat16):
        logits = model(images)
        loss = F.binary_cross_entropy_with_logits(logits, masks)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    predicted, truth = logits > 0, masks.bool()
    iou = (predicted & truth).sum() / (predicted | truth).sum().clamp(min=1)
    print(f"step {step}: loss {loss.item():.4f}, IoU {iou.item():.3f}")
