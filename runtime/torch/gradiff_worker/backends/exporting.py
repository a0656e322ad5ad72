"""A stand-in for `torch.compile` that uses `torch.export`, and AOTInductor if asked."""

import functools
import itertools
import os
import tempfile
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
import torch._inductor
import torch.utils._pytree as _pytree
from torch.fx.experimental import symbolic_shapes as _symbolic_shapes

_dynamo_compile = torch.compile


class NotExportedError(Exception):
    """The call is one that exporting is not meant for, which is no bug."""


def compile_by_export(
    model: Any = None, *, on_export: Callable[[], None] = lambda: None, **options: Any
) -> Any:
    """Returns `model` wrapped so that each call is exported with its own arguments and then run."""
    if options.get("backend") not in ("export", "aot_inductor"):
        return _dynamo_compile(model, **options)
    if model is None:
        return functools.partial(compile_by_export, **options)

    def call(*args: Any, **kwargs: Any) -> Any:
        is_eager = torch._dynamo.eval_frame._stance.stance == "force_eager"
        if is_eager or torch.compiler.is_compiling():
            return model(*args, **kwargs)
        wrapper = _TensorsOnly(model, (args, kwargs))
        program = _export(wrapper, bool(options.get("dynamic")))
        on_export()
        try:
            if options["backend"] == "export":
                return _run_exported(program, wrapper.tensors())
            settings = torch._inductor.list_mode_options(options.get("mode") or "default")
            settings = settings | (options.get("options") or {})
            return _run_in_aot_inductor(program, wrapper.tensors(), settings)
        except RuntimeError as error:
            if "is mutated in the forward method" not in str(error):
                raise
            raise NotExportedError("only arguments and buffers may be written to") from error

    if not isinstance(model, torch.nn.Module):
        return call
    # PyTorch's wrapper passes attributes and hooks on to the module.
    compiled = _dynamo_compile(model, backend="eager")
    compiled.forward = call
    return compiled


class _TensorsOnly(torch.nn.Module):
    """A module whose arguments are the tensors of one call. The other arguments are constants."""

    def __init__(self, model: Any, arguments: Any) -> None:
        super().__init__()
        self.model = model
        # `Module.compile` compiles a method, whose module holds the parameters.
        self.owner = getattr(model, "__self__", None)
        leaves, spec = _pytree.tree_flatten(arguments)
        # A closure hides the tensors from `torch.export`, which would take them for constants.
        self._arguments: Callable[[], Any] = lambda: (leaves, spec)

    def tensors(self) -> tuple[torch.Tensor, ...]:
        return tuple(filter(torch.is_tensor, self._arguments()[0]))

    def forward(self, *tensors: torch.Tensor) -> Any:
        leaves, spec = self._arguments()
        given = iter(tensors)
        args, kwargs = spec.unflatten([next(given) if torch.is_tensor(x) else x for x in leaves])
        return self.model(*args, **kwargs)


def _export(wrapper: _TensorsOnly, is_dynamic: bool) -> Any:
    tensors = wrapper.tensors()
    _require_exportable([*tensors, *wrapper.parameters()], tensors)
    auto = tuple([torch.export.Dim.AUTO] * tensor.dim() for tensor in tensors)
    try:
        program = torch.export.export(
            wrapper, tensors, dynamic_shapes=(auto,) if is_dynamic and tensors else None
        )
    except (
        _symbolic_shapes.GuardOnDataDependentSymNode,
        torch._subclasses.fake_tensor.DataDependentOutputException,
        torch._subclasses.fake_tensor.DynamicOutputShapeException,
    ) as error:
        raise NotExportedError(f"it depends on a tensor's values: {error}") from error
    captured = filter(torch.is_tensor, [*program.constants.values(), *wrapper.buffers()])
    _require_exportable([*tensors, *captured], tensors)
    return program


def _require_exportable(used: list[torch.Tensor], arguments: tuple[torch.Tensor, ...]) -> None:
    """Checks the tensors that a call uses, of which its `arguments` must be the first."""
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in used):
        raise NotExportedError("this backend tests no gradients, so call it under torch.no_grad()")
    for index, argument in enumerate(arguments):
        if any(torch._C._is_alias_of(argument, other) for other in used[index + 1 :]):
            raise NotExportedError("torch.export assumes that arguments share no memory")


def _returns_an_alias(program: Any) -> bool:
    """Whether a result shares memory with an argument, a buffer or a constant."""
    nodes = program.graph.nodes
    inputs = [node.meta.get("val") for node in nodes if node.op == "placeholder"]
    results = [node.meta.get("val") for node in program.graph.output_node().all_input_nodes]
    pairs = itertools.product(filter(torch.is_tensor, inputs), filter(torch.is_tensor, results))
    return any(torch._C._is_alias_of(a, b) for a, b in pairs)


def _run_exported(program: Any, tensors: tuple[torch.Tensor, ...]) -> Any:
    # Decomposing makes the graph functional, which may replace a returned view with a copy.
    if _returns_an_alias(program):
        return program.module()(*tensors)
    decomposed = program.run_decompositions()
    # The graph now holds the casts that autocast made while it was traced.
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        return decomposed.module()(*tensors)


def _run_in_aot_inductor(
    program: Any, tensors: tuple[torch.Tensor, ...], settings: dict[str, Any]
) -> Any:
    decomposed = program.run_decompositions()
    signature = decomposed.graph_signature
    if signature.buffers_to_mutate or signature.parameters_to_mutate:
        raise NotExportedError("AOTInductor writes to its own copy of a module's state")
    if signature.user_inputs_to_mutate and _returns_an_alias(program):
        raise NotExportedError("AOTInductor does not keep a view of a tensor that is written to")
    with (
        tempfile.TemporaryDirectory() as folder,
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        path = os.path.join(folder, "model.pt2")
        torch._inductor.aoti_compile_and_package(
            decomposed, package_path=path, inductor_configs=settings
        )
        loaded = torch._inductor.aoti_load_package(path)

        def kept(result: torch.Tensor) -> torch.Tensor:
            # A result may be a view of a constant, which is freed with the loaded model.
            start = result.untyped_storage().data_ptr()
            is_argument = any(start == each.untyped_storage().data_ptr() for each in tensors)
            return result if is_argument else result.clone()

        return _pytree.tree_map_only(torch.Tensor, kept, loaded(*tensors))
