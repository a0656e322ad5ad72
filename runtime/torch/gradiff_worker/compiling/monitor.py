"""Replaces `torch.compile` with a version that can be switched off and that reports each call."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo.compiled_autograd
import torch._dynamo.convert_frame
import torch._dynamo.output_graph
from torch._dynamo.eval_frame import skip_code

from gradiff_worker.backends.exporting import compile_by_export
from gradiff_worker.backends.records import backend_named
from gradiff_worker.compiling.fallbacks import FallbackReasons
from gradiff_worker.compiling.options import CompileOptions
from gradiff_worker.wire import Message, text

Function = Callable[..., Any]


@dataclasses.dataclass
class CompiledFunction:
    # What the user gave to `torch.compile`, its keyword arguments, and the function to call.
    model: Any
    options: dict[str, Any]
    function: Function


# A callback that wraps each call of a compiled function or module. It receives the function, a
# closure that performs the call, and the call's args and kwargs. It returns the call's result.
CallHandler = Callable[[CompiledFunction, Callable[[], Any], tuple[Any, ...], dict[str, Any]], Any]


class CompileMonitor:
    """Counts the calls of compiled functions, and the graphs that Dynamo builds and runs.

    It patches PyTorch permanently, so create only one in a process.
    """

    def __init__(self, options: CompileOptions) -> None:
        # While `enabled` is False, `torch.compile` returns code that runs eagerly.
        self.enabled = False
        self.options = options
        self.on_call: CallHandler = lambda _compiled, call, _args, _kwargs: call()
        # Dynamo compiles each frame inside the context that `around_compile` returns.
        self.around_compile: Callable[[], contextlib.AbstractContextManager[None]] = (
            contextlib.nullcontext
        )
        # The number of compiled calls and backward passes that have started and not yet returned.
        self.depth = 0
        # The ids of a script's threads that are not inside a compiled call or a backward pass. All
        # threads share `depth`, so this is how a call from one of them is known not to be nested.
        self.other_threads: set[int] = set()
        self.graphs_built = 0
        self.graphs_run = 0
        self.calls = 0
        self.calls_without_graph = 0
        self._why_uncompiled = "the script never calls torch.compile"
        self._fallbacks = FallbackReasons()

        self._compile = torch.compile
        torch.compile = self._replacement()
        self._count_graphs()
        self._watch_frames()
        self._switch_compiled_autograd()
        _hide_from_dynamo(CompileMonitor.is_inside_step)

    def is_inside_step(self) -> bool:
        return self.depth > 0 and threading.get_ident() not in self.other_threads

    def reset_counts(self) -> None:
        self.graphs_built = self.graphs_run = self.calls = self.calls_without_graph = 0
        self._fallbacks.hit_recompile_limit = False

    def counts(self) -> Message:
        hit_limit = self._fallbacks.hit_recompile_limit
        return {
            "graphs_built": self.graphs_built,
            "calls": self.calls,
            "calls_without_graph": self.calls_without_graph,
            "hit_recompile_limit": hit_limit,
            "why_uncompiled": text(self._fallbacks.reason() if hit_limit else self._why_uncompiled),
        }

    def _replacement(self) -> Function:
        @functools.wraps(self._compile)
        def compile(model: Any = None, **options: Any) -> Any:
            if torch.compiler.is_compiling() or _is_internal(sys._getframe(1)):
                return self._compile(model, **options)
            options = self.options.overridden(options)
            if model is None:
                return functools.partial(compile, **options)
            return self._wrap(model, options)

        _hide_from_dynamo(compile)
        return compile

    def _wrap(self, model: Any, options: dict[str, Any]) -> Any:
        self.options.note_backend(options)
        if not self.calls:
            self._why_uncompiled = (
                "the script gives torch.compile disable=True"
                if options.get("disable")
                else "the script never calls what torch.compile returned"
            )
        if inspect.isclass(model) or options.get("disable"):
            return self._compile(model, **options) if self.enabled else model
        if not isinstance(model, torch.nn.Module):
            function = self.compile_unwatched(model, **options) if self.enabled else model
            return self._watch(CompiledFunction(model, options, function))
        # The eager run also gets PyTorch's wrapper around a module, so that attribute and parameter
        # names match those in the compiled run.
        return self._watch_module(self.compile_unwatched(model, **options), model, options)

    def compile_unwatched(self, model: Any, **options: Any) -> Any:
        backend = options.get("backend")
        if isinstance(backend, str) and backend_named(backend).exports:
            return compile_by_export(model, on_export=self._count_export, **options)
        return self._compile(model, **options)

    def _count_export(self) -> None:
        self.graphs_built += 1
        self.graphs_run += 1

    def _watch_module(self, wrapper: Any, model: torch.nn.Module, options: dict[str, Any]) -> Any:
        function = wrapper.forward if self.enabled else model.__call__
        wrapper.forward = self._watch(CompiledFunction(model, options, function))

        # `deepcopy` of a compiled module would lose gradiff's wrapper around `forward`, so this
        # wraps the copy too. Scripts do copy models, for instance to average their weights.
        def watched_copy(memo: dict[int, Any]) -> Any:
            build, arguments = wrapper.__reduce__()
            copied = build(*copy.deepcopy(arguments, memo))
            return self._watch_module(copied, copied._orig_mod, options)

        vars(wrapper)["__deepcopy__"] = watched_copy
        return wrapper

    def _watch(self, compiled: CompiledFunction) -> Function:
        function = compiled.function

        # `functools.wraps` is required here. It copies the attribute by which Dynamo finds the
        # original function when a compiled function is compiled again or called from another.
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if self.is_inside_step():
                return function(*args, **kwargs)
            return self.on_call(compiled, lambda: self._call(function, args, kwargs), args, kwargs)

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
        if self.graphs_run == graphs_before:
            if self.enabled and not self.calls_without_graph:
                self._why_uncompiled = self._fallbacks.reason()
            self.calls_without_graph += 1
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

    def _watch_frames(self) -> None:
        compile_frame = torch._dynamo.convert_frame._compile

        def compile_in_context(*args: Any, **kwargs: Any) -> Any:
            with self.around_compile():
                return compile_frame(*args, **kwargs)

        torch._dynamo.convert_frame._compile = compile_in_context

    def _switch_compiled_autograd(self) -> None:
        enable = torch._dynamo.compiled_autograd._enable

        def enable_if_compiling(*args: Any, **kwargs: Any) -> Any:
            return enable(*args, **kwargs) if self.enabled else _do_nothing()

        _hide_from_dynamo(enable_if_compiling)
        torch._dynamo.compiled_autograd._enable = enable_if_compiling


def _hide_from_dynamo(function: Function) -> None:
    skip_code(function.__code__)


@contextlib.contextmanager
def _do_nothing() -> Iterator[None]:
    """A context manager with no effect, which replaces compiled autograd's `_enable` in eager.

    `_enable` is also used as a decorator, which `contextlib.nullcontext` cannot be.
    """
    yield


def _is_internal(caller: Any) -> bool:
    """Whether PyTorch itself calls `torch.compile`, as `torch.cond` and compiled autograd do."""
    module = str(caller.f_globals.get("__name__"))
    # `torch.compiler.compile` and `Module.compile` merely forward to `torch.compile`, so the frame
    # that called them decides whether the call comes from PyTorch or from the user.
    if module in ("torch.compiler", "torch.nn.modules.module"):
        return _is_internal(caller.f_back)
    return module.partition(".")[0] == "torch"
