"""Train a tiny language model whose output layer shares the embedding matrix."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class TinyLM(nn.Module):
    def __init__(self, vocab=50, width=16, context=8, heads=2):
        super().__init__()
        self.heads = heads
        self.tokens = nn.Embedding(vocab, width)
        self.positions = nn.Embedding(context, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.norm = nn.LayerNorm(width)
        self.lm_head = nn.Linear(width, vocab, bias=False)
        self.lm_head.weight = self.tokens.weight
        nn.init.normal_(self.tokens.weight, std=0.02)
        nn.init.normal_(self.positions.weight, std=0.02)

    def forward(self, ids, targets):
        batch, length = ids.shape
        x = self.tokens(ids) + self.positions(torch.arange(length, device=ids.device))
        q, k, v = self.qkv(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        logits = self.lm_head(self.norm(x + mixed.transpose(1, 2).flatten(2)))
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())


model = torch.compile(TinyLM().to(device))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)

tokens_seen = 0
for step in range(3):
    batch = torch.randint(50, (4, 9), device=device)
    ids, targets = batch[:, :-1], batch[:, 1:]
    logits, loss = model(ids, targets)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    tokens_seen += ids.numel()
    print(f"step {step}: perplexity {math.exp(loss.item()):.2f}, {tokens_seen} tokens")
