"""Align two encoders with a CLIP-style loss and a learned temperature in bfloat16."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class DualEncoder(nn.Module):
    def __init__(self, image_width=24, text_width=12, width=16):
        super().__init__()
        self.image = nn.Linear(image_width, width, bias=False)
        self.text = nn.Linear(text_width, width, bias=False)
        self.logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def forward(self, images, texts):
        images = F.normalize(self.image(images), dim=-1)
        texts = F.normalize(self.text(texts), dim=-1)
        logits = self.logit_scale.exp() * images @ texts.T
        labels = torch.arange(len(logits), device=logits.device)
        loss = (F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)) / 2
        return loss, (logits.argmax(dim=1) == labels).float().mean()


model = DualEncoder().to(device)
compiled = torch.compile(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, betas=(0.9, 0.98), eps=1e-6)

for step in range(3):
    images = torch.randn(8, 24, device=device)
    texts = images[:, :12] + 0.1 * torch.randn(8, 12, device=device)
    with torch.autocast(device, dtype=torch.bfloat16):
        loss, recall = compiled(images, texts)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        model.logit_scale.clamp_(0, math.log(100))
    temperature = math.exp(-model.logit_scale.item())
    print(f"step {step}: loss {loss.item():.3f}, R@1 {recall.item():.2f}, T {temperature:.4f}")
