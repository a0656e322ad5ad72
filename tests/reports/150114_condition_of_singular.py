"""The condition number of a singular matrix swings with the last bit of atan."""

import torch

torch.manual_seed(0)


@torch.compile(backend="inductor")
def condition(matrix):
    return torch.linalg.cond(matrix.atan())


number = condition(torch.full((2, 2), 1.0))
print(number)
