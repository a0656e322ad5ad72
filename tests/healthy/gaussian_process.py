"""Fit the hyperparameters of a Gaussian process by marginal likelihood, then predict."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

raw = nn.Parameter(torch.tensor([0.0, 0.5, -3.0], device=device))


def kernel(a, b):
    lengthscale, variance, _ = F.softplus(raw)
    return variance * torch.exp(-0.5 * ((a[:, None] - b[None]) / lengthscale).square().sum(-1))


def covariance(x):
    noise = F.softplus(raw[2]) + 1e-4
    return kernel(x, x) + noise * torch.eye(len(x), device=x.device)


@torch.compile
def negative_log_likelihood(x, y):
    factor = torch.linalg.cholesky(covariance(x))
    fit = (y * torch.cholesky_solve(y, factor)).sum()
    logdet = 2 * factor.diagonal().log().sum()
    return 0.5 * (fit + logdet) / len(x) + 0.5 * math.log(2 * math.pi)


@torch.compile
def predict(x, y, queries):
    train, cross = covariance(x), kernel(x, queries)
    weights = torch.linalg.solve(train, cross)
    variance = (kernel(queries, queries) - cross.T @ weights).diagonal()
    return weights.T @ y, variance.clamp(min=0).sqrt(), torch.logdet(train)


x = 4 * torch.rand(16, 1, device=device)
y = torch.sin(2 * x) + 0.1 * torch.randn_like(x)
optimizer = torch.optim.Adam([raw], lr=0.1)
for step in range(3):
    optimizer.zero_grad()
    loss = negative_log_likelihood(x, y)
    loss.backward()
    optimizer.step()
    print(f"step {step}: NLL {loss.item():.4f}")

with torch.no_grad():
    mean, std, logdet = predict(x, y, torch.linspace(0, 4, 5, device=device).unsqueeze(1))
print(f"mean {mean.flatten().tolist()}, std {std.tolist()}, log det {logdet.item():.2f}")
