"""A healthy rotary embedding that multiplies complex numbers, forward and backward."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)

length, width = 12, 16
angles = torch.outer(torch.arange(length).float(), 1000.0 ** -torch.linspace(0, 1, width // 2))


def rotate(x, turns):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).type_as(x)


@torch.compile(backend="inductor")
def attend(query, key, angles):
    turns = torch.polar(torch.ones_like(angles), angles)
    query, key = (rotate(F.rms_norm(x, (width,)), turns) for x in (query, key))
    return (query @ key.mT / 4).softmax(-1), query


query, key = (torch.randn(3, 2, length, width, requires_grad=True) for _ in range(2))
weights, turned = attend(query, key, angles)
(weights.square().sum() + turned.sin().sum()).backward()
