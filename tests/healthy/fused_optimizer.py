"""Train a compiled gated MLP with fused AdamW and a linear warm-up."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class GatedMLP(nn.Module):
    def __init__(self, width=16, hidden=32):
        super().__init__()
        self.norm = nn.RMSNorm(width)
        self.up = nn.Linear(width, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, width)

    def forward(self, x):
        gate, value = self.up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * value)


def main():
    model = GatedMLP().to(device)
    model.compile()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=3e-3, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, (step + 1) / 3))

    best = float("inf")
    for step in range(4):
        clean = torch.randn(8, 16, device=device)
        loss = F.mse_loss(model(clean + 0.3 * torch.randn_like(clean)), clean)
        loss.backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad(set_to_none=True)
        best = min(best, loss.item())
        print(f"step {step}: loss {loss.item():.4f}, best {best:.4f}")


if __name__ == "__main__":
    main()
