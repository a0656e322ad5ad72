"""A small model, and a backend with a planted fault, for the tests of `check` and of the API."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(32), nn.Linear(32, 64), nn.Linear(64, 32)
        self.act = act

    def forward(self, x):
        hidden = self.up(self.norm(x))
        hidden = self.act(hidden)
        return x + self.down(hidden)


class Blocks(nn.Module):
    """Has enough ops to count as a model. Only the module layers.3.act is `odd_one`."""

    def __init__(self, odd_one):
        super().__init__()
        self.layers = nn.Sequential(*(Block(odd_one if i == 3 else nn.GELU()) for i in range(7)))

    def forward(self, x):
        return self.layers(x)


def scaled(x, forward, backward):
    return x.detach() * forward + (x - x.detach()) * backward


def scaling(target, forward=1, backward=1):
    """Returns a backend that scales the result or the gradient of each call of `target`."""

    def compile_graph(module, inputs):
        for node in module.graph.find_nodes(op="call_function", target=target):
            with module.graph.inserting_after(node):
                wrong = module.graph.call_function(scaled, (None, forward, backward))
            node.replace_all_uses_with(wrong)
            wrong.update_arg(0, node)
        module.recompile()
        return torch._dynamo.lookup_backend("aot_eager_decomp_partition")(module, inputs)

    return compile_graph
