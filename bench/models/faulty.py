"""Fine-tunes one of the models of finetune.py with a fault planted in one layer.

Most faults are in a backend that scales one op's result or gradient. The others are layers that
hit a known bug of PyTorch's. They measure gradiff, and are not discoveries.
"""

import argparse
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from finetune import MODELS, train
from torch import nn
from torch.fx import Graph, Node

Pick = Callable[[Graph], list[Node]]


def scaled(x: torch.Tensor, forward: float, backward: float) -> torch.Tensor:
    return x.detach() * forward + (x - x.detach()) * backward


def scaling(pick: Pick, forward: float = 1, backward: float = 1, then: str = "aot_eager") -> Any:
    """Returns a backend that scales the picked ops, and gives the graph to the backend `then`."""

    def compile_graph(module: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Any:
        for node in pick(module.graph):
            with module.graph.inserting_after(node):
                wrong = module.graph.call_function(scaled, (None, forward, backward))
            node.replace_all_uses_with(wrong)
            wrong.update_arg(0, node)
        module.recompile()
        return torch._dynamo.lookup_backend(then)(module, inputs)

    return compile_graph


def calls_of(target: Any) -> Pick:
    def pick_calls(graph: Graph) -> list[Node]:
        return [node for node in graph.nodes if node.target is target]

    return pick_calls


def convolutions_with(weight: tuple[int, ...]) -> Pick:
    def pick_convolutions(graph: Graph) -> list[Node]:
        found = [node for node in graph.nodes if node.target is torch.conv2d]
        return [n for n in found if n.all_input_nodes[1].meta["example_value"].shape == weight]

    return pick_convolutions


def linears_in(path: str) -> Pick:
    def pick_linears(graph: Graph) -> list[Node]:
        found = [node for node in graph.nodes if node.target is nn.functional.linear]
        return [node for node in found if path in str(node.meta.get("nn_module_stack"))]

    return pick_linears


class Gain(nn.Module):
    """AOTAutograd's backward sees this buffer doubled twice, and so doubles the gradient."""

    gain: torch.Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("gain", torch.full(shape, 0.5))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.gain.mul_(2)
        return self.gain * x


@dataclasses.dataclass
class Fault:
    model: str
    # The module that has the fault, and a layer to put in its place, whose op no other layer has.
    module: str
    layer: nn.Module | None
    phase: str
    backend: Any


F = nn.functional
FAULTS = {
    "gpt2-forward-50": Fault(
        "distilgpt2", "transformer.h.2.mlp.act", nn.SiLU(), "forward",
        scaling(calls_of(F.silu), forward=1.5),
    ),
    "gpt2-forward-1": Fault(
        "distilgpt2", "transformer.h.4.mlp.act", nn.GELU(), "forward",
        scaling(calls_of(F.gelu), forward=1.01, then="inductor"),
    ),
    "gpt2-backward-100": Fault(
        "distilgpt2", "transformer.h.3.mlp.dropout", Gain(768), "backward", "aot_eager"
    ),
    "gpt2-backward-1": Fault(
        "distilgpt2", "transformer.h.1.mlp.act", nn.GELU(), "backward",
        scaling(calls_of(F.gelu), backward=1.01),
    ),
    "t5-forward-1": Fault(
        "t5-small", "decoder.block.3.layer.1.EncDecAttention.v", None, "forward",
        scaling(linears_in("block.3.layer.1.EncDecAttention.v"), forward=0.99),
    ),
    "t5-backward-50": Fault(
        "t5-small", "encoder.block.4.layer.1.DenseReluDense.act", nn.LeakyReLU(), "backward",
        scaling(calls_of(F.leaky_relu), backward=0.5),
    ),
    "t5-backward-1": Fault(
        "t5-small", "decoder.block.1.layer.2.DenseReluDense.act", nn.ELU(), "backward",
        scaling(calls_of(F.elu), backward=1.01),
    ),
    "resnet-forward-50": Fault(
        "resnet18", "layer2.1.act1", nn.Hardswish(), "forward",
        scaling(calls_of(F.hardswish), forward=0.5, then="inductor"),
    ),
    "resnet-forward-1": Fault(
        "resnet18", "layer3.0.conv1", None, "forward",
        scaling(convolutions_with((256, 128, 3, 3)), forward=1.01),
    ),
    "resnet-backward-1": Fault(
        "resnet18", "layer4.0.downsample.0", None, "backward",
        scaling(convolutions_with((512, 256, 1, 1)), backward=1.01, then="inductor"),
    ),
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=FAULTS)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--workaround", default="", help="Python to run before the first call")
    options = parser.parse_args()
    fault = FAULTS[options.fault]
    torch.manual_seed(0)
    model, losses = MODELS[fault.model](options.steps)
    if fault.layer:
        model.set_submodule(fault.module, fault.layer)
    exec(options.workaround, {"torch": torch, "model": model})
    train(model, losses, options.steps, fault.backend)


if __name__ == "__main__":
    main()
