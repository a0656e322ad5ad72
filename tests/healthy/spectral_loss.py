"""Train an audio denoiser with a multi-resolution STFT loss."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

windows = [torch.hann_window(size, device=device) for size in (32, 64)]


def magnitude(audio, window):
    size = window.numel()
    spectrum = torch.stft(audio, size, hop_length=size // 4, window=window, return_complex=True)
    return spectrum.abs().clamp(min=1e-4)


@torch.compile
def stft_loss(estimate, reference):
    total = 0.0
    for window in windows:
        ours, theirs = magnitude(estimate, window), magnitude(reference, window)
        convergence = torch.linalg.vector_norm(theirs - ours) / torch.linalg.vector_norm(theirs)
        total = total + convergence + F.l1_loss(ours.log(), theirs.log())
    return total / len(windows)


model = nn.Sequential(nn.Conv1d(1, 4, 5, padding=2), nn.PReLU(), nn.Conv1d(4, 1, 5, padding=2))
model.to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
t = torch.linspace(0, 1, 256, device=device)

for step in range(3):
    pitch = 10 + 30 * torch.rand(4, 1, device=device)
    clean = torch.sin(2 * math.pi * pitch * t) + 0.02 * torch.randn(4, 256, device=device)
    noisy = clean + 0.2 * torch.randn_like(clean)
    loss = stft_loss(model(noisy.unsqueeze(1)).squeeze(1), clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: spectral loss {loss.item():.4f}")
