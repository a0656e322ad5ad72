"""A small backend for torch.compile that supports ten ops. See docs/backends.md.

MY_BACKEND_FAULTS plants faults for gradiff to find. It takes names from FAULTS, with commas.
"""

import os

import torch
from functorch.compile import make_boxed_func
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd

aten = torch.ops.aten
SUPPORTED = """
    add sub mul div gelu relu tanh sum amax mm
    gelu_backward threshold_backward tanh_backward neg eq
    t view _unsafe_view expand unsqueeze squeeze permute transpose detach alias clone _to_copy
"""


def approximate_gelu(node):
    if node.target is aten.gelu.default:
        node.kwargs = {"approximate": "tanh"}


def ignore_alpha(node):
    if node.target is aten.sub.Tensor:
        node.kwargs = {}


def count_ties_once(node):
    """The backward of `amax` divides the gradient by the number of maxima, which is this sum."""
    if node.target is aten.sum.dim_IntList and node.args[0].target is aten.eq.Tensor:
        node.target = aten.amax.default


FAULTS = {"gelu": approximate_gelu, "alpha": ignore_alpha, "ties": count_ties_once}
PLANTED = [FAULTS[name] for name in os.environ.get("MY_BACKEND_FAULTS", "").split(",") if name]


def compile_graph(graph, example_inputs):
    for node in graph.graph.nodes:
        if not isinstance(node.target, torch._ops.OpOverload):
            continue
        if node.target.overloadpacket.__name__ not in SUPPORTED.split():
            raise NotImplementedError(f"my_backend does not support {node.target}")
        for fault in PLANTED:
            fault(node)
    graph.recompile()
    return make_boxed_func(graph.forward)


backend = aot_autograd(fw_compiler=compile_graph)
register_backend(backend, name="my_backend")
