"""Inductor without its code generation: the graph that its passes leave is run op by op.

That spares the C++ compiler, which is nine tenths of Inductor's time. It is no system that anyone
uses, so what it shows counts only once Inductor itself shows it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias
from unittest import mock

import torch

Graph: TypeAlias = torch.fx.GraphModule


def compile_graph(graph: Graph, inputs: list[Any]) -> Any:
    from torch._inductor.compile_fx import compile_fx

    # The cache holds generated code only.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        return compile_fx(graph, inputs, inner_compile=_run_passes)


def _run_passes(graph: Graph, inputs: list[Any], **options: Any) -> Callable[[list[Any]], Any]:
    """The steps of Inductor's `codegen_and_compile` that come before lowering."""
    from torch._functorch._aot_autograd.utils import make_boxed_func
    from torch._inductor import compile_fx, pattern_matcher
    from torch._inductor.virtualized import V

    # These patterns leave nodes that only lowering understands.
    lowerings = mock.patch.object(pattern_matcher.LoweringPatternEntry, "apply", lambda *_: None)
    with lowerings, torch.utils._python_dispatch._disable_current_modes():
        compile_fx.view_to_reshape(graph)
        with torch.no_grad():
            fake_mode = compile_fx.fake_tensor_prop(graph, inputs)
        with V.set_fake_mode(fake_mode):
            compile_fx._recursive_post_grad_passes(graph, options.get("is_inference", False))
    graph.recompile()

    def run(*arguments: Any) -> Any:
        # Generated code is deaf to both.
        with torch._C._DisableAutocast(), torch.no_grad():
            return graph(*arguments)

    boxed: Callable[[list[Any]], Any] = make_boxed_func(run)
    return boxed
