"""Decode greedily with a preallocated key-value cache."""

import time

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class Decoder(nn.Module):
    def __init__(self, vocab=40, width=16, heads=2, batch=2, max_length=8):
        super().__init__()
        self.heads = heads
        self.tokens = nn.Embedding(vocab, width)
        self.positions = nn.Embedding(max_length, width)
        self.norm = nn.RMSNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.head = nn.Linear(width, vocab, bias=False)
        shape = (batch, heads, max_length, width // heads)
        self.register_buffer("k_cache", torch.zeros(shape), persistent=False)
        self.register_buffer("v_cache", torch.zeros(shape), persistent=False)
        self.register_buffer("causal", torch.ones(max_length, max_length).tril().bool())

    def forward(self, ids, position):
        x = self.tokens(ids) + self.positions(position)
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        self.k_cache[:, :, position] = k
        self.v_cache[:, :, position] = v
        mask = self.causal[None, None, position]
        mixed = F.scaled_dot_product_attention(q, self.k_cache, self.v_cache, attn_mask=mask)
        return self.head(x + mixed.transpose(1, 2).flatten(2))


def next_token(model, ids, position):
    return model(ids, position)[:, -1].argmax(dim=-1, keepdim=True)


decode = torch.compile(next_token, fullgraph=True)
model = Decoder().to(device).eval()
prompt = torch.randint(40, (2, 3), device=device)

start = time.perf_counter()
with torch.inference_mode():
    generated = [next_token(model, prompt, torch.arange(3, device=device))]
    position = torch.tensor([3], device=device)
    for _ in range(4):
        generated.append(decode(model, generated[-1], position))
        position += 1
print(torch.cat([prompt, *generated], dim=1).tolist(), f"in {time.perf_counter() - start:.2f}s")
