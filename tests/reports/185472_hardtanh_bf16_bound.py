"""hardtanh drops the gradient of bfloat16 inputs that sit on the rounded bound."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)


@torch.compile(backend="aot_eager_decomp_partition")
def clip(x):
    return F.hardtanh(x, -0.7, 0.7)


x = torch.tensor([-0.7, 0.2, 0.7, 3.0], dtype=torch.bfloat16, requires_grad=True)
y = clip(x)
y.sum().backward()
