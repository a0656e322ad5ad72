"""Train a small GAN with batch norm in the generator and weight norm in the critic."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, LATENT = 16, 4

generator = nn.Sequential(
    nn.Linear(LATENT, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2), nn.Tanh()
).to(device)
discriminator = nn.Sequential(
    weight_norm(nn.Linear(2, 16)), nn.LeakyReLU(0.2), weight_norm(nn.Linear(16, 1))
).to(device)
g_optimizer = torch.optim.Adam(generator.parameters(), lr=2e-4, betas=(0.5, 0.999))
d_optimizer = torch.optim.Adam(discriminator.parameters(), lr=4e-4, betas=(0.5, 0.999))
generator = torch.compile(generator)
discriminator = torch.compile(discriminator)

history = {"generator": [], "discriminator": []}
for step in range(3):
    real = 0.8 * F.normalize(torch.randn(BATCH, 2, device=device), dim=1)
    fake = generator(torch.randn(BATCH, LATENT, device=device))

    d_optimizer.zero_grad()
    real_loss = F.softplus(-discriminator(real)).mean()
    real_loss.backward()
    fake_loss = F.softplus(discriminator(fake.detach())).mean()
    fake_loss.backward()
    d_optimizer.step()

    g_optimizer.zero_grad()
    g_loss = F.softplus(-discriminator(fake)).mean()
    g_loss.backward()
    g_optimizer.step()

    history["discriminator"].append(real_loss.item() + fake_loss.item())
    history["generator"].append(g_loss.item())
    print(step, {name: round(values[-1], 4) for name, values in history.items()})
