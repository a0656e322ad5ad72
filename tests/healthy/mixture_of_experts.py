"""Train a mixture-of-experts layer with top-2 routing and a load-balancing loss."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class MoE(nn.Module):
    def __init__(self, width=8, hidden=16, experts=4, k=2):
        super().__init__()
        self.experts, self.k = experts, k
        self.router = nn.Linear(width, experts, bias=False)
        self.up = nn.Parameter(torch.randn(experts, width, hidden) * width**-0.5)
        self.down = nn.Parameter(torch.randn(experts, hidden, width) * hidden**-0.5)

    def forward(self, x):
        probs = self.router(x).softmax(dim=-1)
        weights, chosen = probs.topk(self.k, dim=-1)
        weights = weights / weights.sum(dim=-1, keepdim=True)
        expert = chosen.flatten()
        token = torch.arange(len(x), device=x.device).repeat_interleave(self.k)
        hidden = F.gelu(torch.einsum("nd,ndh->nh", x[token], self.up[expert]))
        routed = torch.einsum("nh,nhd->nd", hidden, self.down[expert])
        output = torch.zeros_like(x).index_add(0, token, routed * weights.reshape(-1, 1))
        load = F.one_hot(expert, self.experts).float().mean(dim=0)
        return output, self.experts * (load * probs.mean(dim=0)).sum(), load


model = torch.compile(MoE().to(device))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for step in range(3):
    x = torch.randn(16, 8, device=device)
    output, balance, load = model(x)
    loss = F.mse_loss(output, x.roll(1, dims=1)) + 0.01 * balance
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}, expert load {load.tolist()}")
