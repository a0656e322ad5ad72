"""Train through a Snake activation registered as a custom operator."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


@torch.library.custom_op("vocoder::snake", mutates_args=())
def snake(x: torch.Tensor, alpha: float) -> torch.Tensor:
    return x + torch.sin(alpha * x).square() / alpha


@snake.register_fake
def _(x, alpha):
    return torch.empty_like(x)


def setup_context(ctx, inputs, output):
    x, ctx.alpha = inputs
    ctx.save_for_backward(x)


def backward(ctx, grad_output):
    (x,) = ctx.saved_tensors
    return grad_output * (1 + torch.sin(2 * ctx.alpha * x)), None


snake.register_autograd(backward, setup_context=setup_context)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(1, 16)
        self.out = nn.Linear(16, 1)

    def forward(self, t):
        return self.out(snake(self.hidden(t), 2.0))


model = torch.compile(Net().to(device), fullgraph=True)
optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-3)
t = torch.linspace(-3, 3, 32, device=device).unsqueeze(1)
for step in range(3):
    loss = F.mse_loss(model(t), torch.sin(2 * t))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}")
