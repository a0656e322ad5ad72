"""Stands in for `torch.compile`: makes it the identity or lets it work, and watches the calls."""

import contextlib
import functools
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo.compiled_autograd
import torch._dynamo.output_graph
from torch._dynamo.eval_frame import skip_code

Function = Callable[..., Any]
# Gets what was handed to `torch.compile`, a function that makes the call, and the arguments.
CallHandler = Callable[[Any, Callable[[], Any], tuple[Any, ...], dict[str, Any]], Any]


class Compiles:
    """Patches PyTorch for the life of the process, so there is one of these in each."""

    def __init__(self) -> None:
        self.enabled = False
        # These replace the backend and the mode that callers name.
        self.backend = ""
        self.mode = ""
        self.on_call: CallHandler = lambda _model, call, _args, _kwargs: call()
        # How many compiled calls and backward passes are under way.
        self.depth = 0
        self.backends_named: list[str] = []
        self.graphs_built = 0
        self.graphs_run = 0
        self.calls = 0
        self.calls_without_graph = 0
        self.hit_recompile_limit = False

        self._compile = torch.compile
        torch.compile = self._stand_in()
        self._count_graphs()
        self._switch_compiled_autograd()
        logging.getLogger("torch._dynamo.convert_frame").addFilter(self._note_recompile_limit)

    def reset_counts(self) -> None:
        self.graphs_built = self.graphs_run = self.calls = self.calls_without_graph = 0
        self.hit_recompile_limit = False

    def counts(self) -> dict[str, int]:
        names = ("graphs_built", "calls", "calls_without_graph", "hit_recompile_limit")
        return {name: getattr(self, name) for name in names}

    def _stand_in(self) -> Function:
        @functools.wraps(self._compile)
        def compile(model: Any = None, **options: Any) -> Any:
            if torch.compiler.is_compiling() or _is_internal(sys._getframe(1)):
                return self._compile(model, **options)
            if self.mode:
                options.update(mode=self.mode, options=None)
            if self.backend:
                options["backend"] = self.backend
                if self.backend != "inductor":
                    options.update(mode=None, options=None)
            if model is None:
                return functools.partial(compile, **options)
            return self._wrap(model, options)

        _hide_from_dynamo(compile)
        return compile

    def _wrap(self, model: Any, options: dict[str, Any]) -> Any:
        backend = options.get("backend") or "inductor"
        self.backends_named.append(backend if isinstance(backend, str) else "")
        if inspect.isclass(model) or options.get("disable"):
            return self._compile(model, **options) if self.enabled else model
        if not isinstance(model, torch.nn.Module):
            return self._watch(self._compile(model, **options) if self.enabled else model, model)
        # Both sides get PyTorch's wrapper, so that attributes and parameter names are the same.
        wrapper = self._compile(model, **options)
        wrapper.forward = self._watch(wrapper.forward if self.enabled else model.__call__, model)
        return wrapper

    def _watch(self, function: Function, model: Any) -> Function:
        # `wraps` also copies the attribute by which Dynamo sees through its own wrappers.
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if self.depth:
                return function(*args, **kwargs)
            return self.on_call(model, lambda: self._call(function, args, kwargs), args, kwargs)

        _hide_from_dynamo(watched)
        return watched

    def _call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        graphs_before = self.graphs_run
        self.depth += 1
        try:
            result = function(*args, **kwargs)
        finally:
            self.depth -= 1
        self.calls += 1
        self.calls_without_graph += self.graphs_run == graphs_before
        return result

    def _count_graphs(self) -> None:
        output_graph = torch._dynamo.output_graph.OutputGraph
        build = output_graph.call_user_compiler

        def build_counted(*args: Any, **kwargs: Any) -> Function:
            graph = build(*args, **kwargs)
            self.graphs_built += 1

            def run_counted(*inputs: Any) -> Any:
                self.graphs_run += 1
                return graph(*inputs)

            return run_counted

        output_graph.call_user_compiler = build_counted

    def _switch_compiled_autograd(self) -> None:
        enable = torch._dynamo.compiled_autograd._enable

        def enable_if_compiling(*args: Any, **kwargs: Any) -> Any:
            return enable(*args, **kwargs) if self.enabled else _do_nothing()

        _hide_from_dynamo(enable_if_compiling)
        torch._dynamo.compiled_autograd._enable = enable_if_compiling

    def _note_recompile_limit(self, record: logging.LogRecord) -> bool:
        self.hit_recompile_limit |= "hit config." in str(record.msg)
        return True


def _hide_from_dynamo(function: Function) -> None:
    skip_code(function.__code__)


@contextlib.contextmanager
def _do_nothing() -> Iterator[None]:
    yield


def _is_internal(caller: Any) -> bool:
    """`torch.cond`, compiled autograd and others compile for their own ends."""
    module = str(caller.f_globals.get("__name__"))
    return module.startswith("torch.") and module != "torch.nn.modules.module"
