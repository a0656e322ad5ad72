"""Compile the step of a foreach AdamW whose learning rate follows a schedule."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
STEPS = 4

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2)).to(device)
# With foreach=True a tensor learning rate needs capturable=True, which the CPU does not support.
capturable = device == "cuda"
optimizer = torch.optim.AdamW(
    model.parameters(),
    lr=torch.tensor(1e-2, device=device) if capturable else 1e-2,
    weight_decay=0.05,
    foreach=True,
    capturable=capturable,
)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)


@torch.compile
def optimizer_step():
    optimizer.step()


log = {"loss": [], "lr": []}
for _ in range(STEPS):
    x = torch.randn(16, 8, device=device)
    loss = F.smooth_l1_loss(model(x), x[:, :2] * x[:, 2:4])
    loss.backward()
    optimizer_step()
    optimizer.zero_grad()
    log["loss"].append(loss.item())
    log["lr"].append(float(scheduler.get_last_lr()[0]))
    scheduler.step()
print(log)
