"""A stand-in for `torch.compile` that uses `torch.export`, and AOTInductor if asked."""

import functools
import os
import tempfile
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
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
        run = _run_exported if options["backend"] == "export" else _run_in_aot_inductor
        return run(program, wrapper.tensors())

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
        self._arguments = lambda: (leaves, spec)

    def tensors(self) -> tuple[torch.Tensor, ...]:
        return tuple(filter(torch.is_tensor, self._arguments()[0]))

    def forward(self, *tensors: torch.Tensor) -> Any:
        leaves, spec = self._arguments()
        given = iter(tensors)
        args, kwargs = spec.unflatten([next(given) if torch.is_tensor(x) else x for x in leaves])
        return self.model(*args, **kwargs)


def _export(wrapper: _TensorsOnly, is_dynamic: bool) -> Any:
    tensors = wrapper.tensors()
    if torch.is_grad_enabled() and any(t.requires_grad for t in (*tensors, *wrapper.parameters())):
        raise NotExportedError("this backend tests no gradients, so call it under torch.no_grad()")
    if len({t.untyped_storage().data_ptr() for t in tensors if t.numel()}) < sum(
        t.numel() > 0 for t in tensors
    ):
        raise NotExportedError("torch.export assumes that arguments share no memory")
    auto = tuple([torch.export.Dim.AUTO] * tensor.dim() for tensor in tensors)
    try:
        return torch.export.export(
            wrapper, tensors, dynamic_shapes=(auto,) if is_dynamic and tensors else None
        ).run_decompositions()
    except _symbolic_shapes.GuardOnDataDependentSymNode as error:
        raise NotExportedError(str(error)) from error


def _run_exported(program: Any, tensors: tuple[torch.Tensor, ...]) -> Any:
    # The graph holds the casts that autocast made while it was traced.
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        return program.module()(*tensors)


def _run_in_aot_inductor(program: Any, tensors: tuple[torch.Tensor, ...]) -> Any:
    if program.graph_signature.buffers_to_mutate or program.graph_signature.parameters_to_mutate:
        raise NotExportedError("AOTInductor writes to its own copy of a module's state")
    with (
        tempfile.TemporaryDirectory() as folder,
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        path = os.path.join(folder, "model.pt2")
        torch._inductor.aoti_compile_and_package(program, package_path=path)
        loaded = torch._inductor.aoti_load_package(path)
        # A result may be a view of a constant, which is freed with the loaded model.
        return _pytree.tree_map_only(torch.Tensor, torch.clone, loaded(*tensors))
