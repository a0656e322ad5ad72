"""Train a classifier in float16 with loss scaling and gradient clipping."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 5)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
scaler = torch.amp.GradScaler(device)
compiled = torch.compile(model)

history = []
skipped = 0
for step in range(4):
    inputs = torch.randn(8, 16, device=device)
    labels = torch.randint(5, (8,), device=device)
    optimizer.zero_grad(set_to_none=True)
    with torch.autocast(device, dtype=torch.float16):
        loss = F.cross_entropy(compiled(inputs), labels)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    grad_norm = nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
    scale = scaler.get_scale()
    scaler.step(optimizer)
    scaler.update()
    if scaler.get_scale() < scale:
        skipped += 1
    history.append(loss.item())
    print(f"step {step}: loss {history[-1]:.4f}, grad norm {grad_norm:.3f}, scale {scale:.0f}")

print(f"{skipped} of {len(history)} steps skipped")
