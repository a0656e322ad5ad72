"""Accumulate gradients over micro-batches under bfloat16 autocast."""

import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass
class Config:
    width: int = 32
    classes: int = 10
    micro_batch: int = 4
    accumulation: int = 2
    steps: int = 2
    lr: float = 3e-3


def main(cfg):
    model = nn.Sequential(
        nn.LayerNorm(cfg.width),
        nn.Linear(cfg.width, 2 * cfg.width),
        nn.GELU(approximate="tanh"),
        nn.Linear(2 * cfg.width, cfg.classes),
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=cfg.lr, betas=(0.9, 0.95))
    model = torch.compile(model)

    for step in range(cfg.steps):
        start = time.perf_counter()
        total = torch.zeros((), device=device)
        for _ in range(cfg.accumulation):
            x = torch.randn(cfg.micro_batch, cfg.width, device=device)
            y = torch.randint(cfg.classes, (cfg.micro_batch,), device=device)
            with torch.autocast(device, dtype=torch.bfloat16):
                loss = F.cross_entropy(model(x), y, label_smoothing=0.1) / cfg.accumulation
            loss.backward()
            total += loss.detach()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        print(f"step {step}: loss {total.item():.4f}, {time.perf_counter() - start:.3f}s")


if __name__ == "__main__":
    main(Config())
