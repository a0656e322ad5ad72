"""Replays a captured call with the user's compiler, or with a variation on it."""

import collections
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import Any

import torch

from gradiff_worker.backends import triton_interpreter
from gradiff_worker.compiling.options import CompileOptions
from gradiff_worker.replay import disabling
from gradiff_worker.replay.call import CapturedCall
from gradiff_worker.replay.graphs.capture import GraphRunner, GraphWatcher
from gradiff_worker.replay.places import ModuleNames
from gradiff_worker.replay.subject import Context, Results, Subject
from gradiff_worker.settings import settings_applied, values_applied
from gradiff_worker.wire import Message, text


@dataclasses.dataclass(eq=False)
class Compiler:
    """A way to compile a model. Two of them never share Dynamo's compiled code."""

    # The keyword arguments for `torch.compile`.
    options: dict[str, Any]
    # The values that PyTorch's settings had at the user's call, and gradiff's changes to them.
    values: dict[str, Any]
    settings: list[Message] = dataclasses.field(default_factory=list)
    interpreter: Message | None = None
    # The module or function to leave out with `torch.compiler.disable`, if any.
    disabled: Message | None = None
    # Whether this is how the user's own script compiled, so that its compiled code is still there.
    is_the_scripts: bool = False

    def varied(self, change: Message) -> "Compiler":
        overrides = CompileOptions(change["backend"], "", change["dropped_options"])
        return Compiler(
            overrides.overridden(self.options),
            self.values,
            self.settings + change.get("settings", []),
            change["interpreter"] if change["backend"] else self.interpreter,
            change.get("disabled") or self.disabled,
        )

    @contextlib.contextmanager
    def configured(self) -> Iterator[None]:
        if self.interpreter is not None:
            triton_interpreter.switch(self.interpreter)
        try:
            with values_applied(self.values), settings_applied(self.settings):
                yield
        finally:
            if self.interpreter is not None:
                triton_interpreter.switch(None)


class CompiledCall(Subject):
    def __init__(
        self,
        call: CapturedCall,
        compiler: Compiler,
        watcher: GraphWatcher,
        names: ModuleNames,
        function: Callable[..., Any] | None = None,
    ) -> None:
        """`function` is what `torch.compile` returned for the model, if the user has called it."""
        super().__init__()
        self.call, self.compiler, self.watcher, self.names = call, compiler, watcher, names
        # If set, a compiled run uses the function that this makes to run Dynamo's graphs, in place
        # of the backend's code. The function may leave clean-up to the stack.
        self.make_runner: Callable[[contextlib.ExitStack], GraphRunner] | None = None
        self._function = function
        self._graphs_run = self._ops_run = 0

    def with_runner(self, make: Callable[[contextlib.ExitStack], GraphRunner]) -> "CompiledCall":
        other = CompiledCall(self.call, self.compiler, self.watcher, self.names, self._compiled())
        other.make_runner, other.samples = make, self.samples
        return other

    def run_graphs_with(self, runner: GraphRunner, with_backward: bool = True) -> None:
        """Replays the call for the sake of what `runner` records. Raises if the replay fails."""
        replay = self.with_runner(lambda _: runner).run(True, contextlib.nullcontext())
        with contextlib.closing(replay):
            for results in itertools.islice(replay, None if with_backward else 1):
                if failure := results.message.get("failure"):
                    raise RuntimeError(failure.get("message", ""))

    def run_eagerly(self, around: Context) -> None:
        collections.deque(self.run(False, around), maxlen=0)

    def run(self, compiled: bool, around: Context) -> Generator[Results, None, None]:
        if not compiled:
            # The stance also turns off the compiled functions that the model calls.
            with torch.compiler.set_stance("force_eager"):
                yield from self.call.replay(self.call.model, around)
            return
        with self.compiler.configured(), contextlib.ExitStack() as stack:
            owner = None if self.compiler.is_the_scripts else self.compiler
            runner = self.make_runner(stack) if self.make_runner else None
            stack.enter_context(self.watcher.replaying(owner, runner))
            graphs_before, ops_before = self.watcher.graphs_run, self.watcher.ops_run
            for results in self.call.replay(self._call_compiled, around):
                self._graphs_run = self.watcher.graphs_run - graphs_before
                self._ops_run = self.watcher.ops_run - ops_before
                yield results

    def summary(self) -> Message:
        return {
            "calls": 1,
            "graphs_built": self._graphs_run,
            "ops_run": self._ops_run,
            "calls_without_graph": int(self._graphs_run == 0),
            "hit_recompile_limit": self.watcher.fallbacks.hit_recompile_limit,
            "why_uncompiled": text(self.watcher.fallbacks.reason()),
        }

    def _compiled(self) -> Callable[..., Any]:
        if self._function is None:
            self._function = self.watcher.compile(self.call.model, **self.compiler.options)
        return self._function

    @functools.cached_property
    def _disabling(self) -> Callable[[], Context]:
        disabled = self.compiler.disabled
        return disabling.patch_for(disabled, self.names) if disabled else contextlib.nullcontext

    def _call_compiled(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._disabling():
            return self._compiled()(*args, **kwargs)
