"""Train a variational autoencoder with torch.distributions and KL annealing."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Bernoulli, Normal, kl_divergence

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class VAE(nn.Module):
    def __init__(self, pixels=20, hidden=16, latent=4):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(pixels, hidden), nn.ELU(), nn.Linear(hidden, 2 * latent)
        )
        self.decoder = nn.Sequential(nn.Linear(latent, hidden), nn.ELU(), nn.Linear(hidden, pixels))

    def forward(self, x):
        mean, raw_scale = self.encoder(x).chunk(2, dim=-1)
        posterior = Normal(mean, F.softplus(raw_scale) + 1e-4, validate_args=False)
        prior = Normal(torch.zeros_like(mean), torch.ones_like(mean), validate_args=False)
        likelihood = Bernoulli(logits=self.decoder(posterior.rsample()), validate_args=False)
        reconstruction = -likelihood.log_prob(x).sum(dim=-1).mean()
        return reconstruction, kl_divergence(posterior, prior).sum(dim=-1).mean()


model = torch.compile(VAE().to(device))
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)

metrics = defaultdict(list)
for step in range(3):
    x = torch.bernoulli(torch.full((8, 20), 0.3, device=device))
    reconstruction, kl = model(x)
    beta = min(1.0, (step + 1) / 3)
    optimizer.zero_grad()
    (reconstruction + beta * kl).backward()
    optimizer.step()
    metrics["reconstruction"].append(reconstruction.item())
    metrics["kl"].append(kl.item())

for name, values in metrics.items():
    print(f"{name}: {sum(values) / len(values):.4f}")
