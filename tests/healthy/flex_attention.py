"""Run causal attention with an ALiBi bias through FlexAttention."""

import torch
from torch import nn
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class AlibiAttention(nn.Module):
    def __init__(self, width=32, heads=2):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.register_buffer("slopes", torch.exp2(-8.0 * torch.arange(1, heads + 1) / heads))

    def forward(self, x):
        def alibi(score, batch, head, q_index, kv_index):
            biased = score + self.slopes[head] * (kv_index - q_index)
            return torch.where(q_index >= kv_index, biased, -float("inf"))

        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous()
            for part in self.qkv(x).chunk(3, dim=-1)
        )
        mixed = flex_attention(q, k, v, score_mod=alibi)
        return self.out(mixed.transpose(1, 2).flatten(2))


model = torch.compile(AlibiAttention().to(device).eval(), dynamic=False)

embeddings = []
with torch.no_grad():
    for _ in range(2):
        x = torch.randn(2, 128, 32, device=device)
        embeddings.append(model(x)[:, -1].cpu())
print("embedding norms:", torch.cat(embeddings).norm(dim=1).tolist())
