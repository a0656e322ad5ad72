"""Train with quantised weights and activations through a straight-through estimator."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class FakeQuantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale, bits):
        limit = 2 ** (bits - 1) - 1
        levels = torch.round(x / scale)
        ctx.save_for_backward(levels.abs() <= limit)
        return levels.clamp(-limit, limit) * scale

    @staticmethod
    def backward(ctx, grad_output):
        (in_range,) = ctx.saved_tensors
        return grad_output * in_range, None, None


class QuantizedLinear(nn.Linear):
    def forward(self, x):
        weight_scale = self.weight.detach().abs().amax(dim=1, keepdim=True).clamp(min=1e-8) / 7
        input_scale = x.detach().abs().amax().clamp(min=1e-8) / 127
        weight = FakeQuantize.apply(self.weight, weight_scale, 4)
        return F.linear(FakeQuantize.apply(x, input_scale, 8), weight, self.bias)


model = nn.Sequential(QuantizedLinear(12, 16), nn.ReLU(), QuantizedLinear(16, 3)).to(device)
model = torch.compile(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
x = torch.randn(16, 12, device=device)
y = torch.randint(3, (16,), device=device)

losses = []
for _ in range(3):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"loss went from {losses[0]:.4f} to {losses[-1]:.4f}")
