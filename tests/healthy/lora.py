"""Fine-tune low-rank adapters on a frozen network, then merge them."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class LoRALinear(nn.Module):
    def __init__(self, base, rank=2, alpha=4, dropout=0.1):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.dropout = nn.Dropout(dropout)
        self.lora_a = nn.Linear(base.in_features, rank, bias=False)
        self.lora_b = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.lora_b.weight)
        self.scaling = alpha / rank

    def forward(self, x):
        return self.base(x) + self.lora_b(self.lora_a(self.dropout(x))) * self.scaling

    @torch.no_grad()
    def merge(self):
        self.base.weight += self.scaling * self.lora_b.weight @ self.lora_a.weight
        return self.base


model = nn.Sequential(LoRALinear(nn.Linear(16, 32)), nn.GELU(), LoRALinear(nn.Linear(32, 4)))
model.to(device).train()
trainable = [p for p in model.parameters() if p.requires_grad]
print(f"{sum(p.numel() for p in trainable)} trainable parameters")
optimizer = torch.optim.AdamW(trainable, lr=1e-2)
compiled = torch.compile(model)

x = torch.randn(12, 16, device=device)
y = torch.randint(4, (12,), device=device)
for step in range(3):
    loss = F.cross_entropy(compiled(x), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.4f}")

merged = nn.Sequential(*(m.merge() if isinstance(m, LoRALinear) else m for m in model)).eval()
with torch.no_grad():
    print(f"merged loss {F.cross_entropy(merged(x), y).item():.4f}")
