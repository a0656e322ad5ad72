"""A backend that runs Inductor's graph passes, and then runs the resulting graph op by op.

Generating no code avoids the C++ compiler, which takes nine tenths of Inductor's time. Nobody uses
PyTorch in this way, so a divergence here counts only once Inductor itself shows it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias
from unittest import mock

import torch

Graph: TypeAlias = torch.fx.GraphModule


def compile_graph(graph: Graph, inputs: list[Any]) -> Any:
    from torch._inductor.compile_fx import compile_fx

    # AOTAutograd's cache can store only generated code, and this backend generates none.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        return compile_fx(graph, inputs, inner_compile=_run_passes)


def _run_passes(graph: Graph, inputs: list[Any], **options: Any) -> Callable[[list[Any]], Any]:
    """Runs the steps of Inductor's `codegen_and_compile` that come before lowering."""
    from torch._functorch._aot_autograd.utils import make_boxed_func
    from torch._inductor import compile_fx, pattern_matcher
    from torch._inductor.virtualized import V

    # Some of Inductor's pattern rewrites insert nodes that only its lowering stage can handle. This
    # backend stops before lowering, so those rewrites are switched off.
    lowerings = mock.patch.object(pattern_matcher.LoweringPatternEntry, "apply", lambda *_: None)
    with lowerings, torch.utils._python_dispatch._disable_current_modes():
        compile_fx.view_to_reshape(graph)
        with torch.no_grad():
            fake_mode = compile_fx.fake_tensor_prop(graph, inputs)
        with V.set_fake_mode(fake_mode):
            compile_fx._recursive_post_grad_passes(graph, options.get("is_inference", False))
    graph.recompile()

    def run(*arguments: Any) -> Any:
        # Inductor's kernels ignore autocast and grad mode, so both are off while the graph runs.
        with torch._C._DisableAutocast(), torch.no_grad():
            return graph(*arguments)

    boxed: Callable[[list[Any]], Any] = make_boxed_func(run)
    return boxed
