"""Runs the source that gradiff lifted from a program."""

import ast
import contextlib
import functools
import linecache
import os
import shutil
import sys
import time
import types
import warnings
from typing import Any

import torch

from gradiff_worker import gpu, interpreter, report, screen, thrift
from gradiff_worker.compiles import Compiles
from gradiff_worker.environment import resolve_setting
from gradiff_worker.lines import Lines
from gradiff_worker.shadow import Shadow
from gradiff_worker.wire import Message, Wire

_DEFINITIONS = "<program>"
_RUN = "<run>"


class ProgramRunner:
    """Keeps a program's definitions, and so its compiled code, until told to forget them."""

    def __init__(self, wire: Wire, traces_lines: bool) -> None:
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        thrift.trim_compiles()
        screen.register()
        self._wire = wire
        self._compiles = Compiles()
        self._lines = Lines() if traces_lines else None
        self._definitions = ""
        # The current program's definitions, and whether it runs in Triton's interpreter.
        self._program = ("", False)
        self._missing_setting = ""
        # By whether `torch.compile` was in effect when they were made.
        self._namespaces: dict[bool, dict[str, Any]] = {}
        self._changed_settings: list[tuple[Any, str, Any]] = []
        self._has_compiled = False
        # Whether the other side runs other kernels even outside compiled calls.
        self._all_may_differ = False
        self._pristine = _thread_state()

    def run(self, request: Message) -> Message:
        summary: Message = {}
        start = time.perf_counter()
        program = (request["definitions"], request["interpreter"] is not None)
        if request["forget"] or program != self._program:
            self._start_over(request["definitions"])
            self._program = program
        interpreter.switch(request["interpreter"])
        self._compiles.enabled = request["side"] == "compiled"
        self._has_compiled |= self._compiles.enabled
        self._compiles.reset_counts()
        with self._wire.batch():
            if request["side"] == "float64":
                self._send_shadow(request)
            else:
                summary["seconds"] = self._send_observations(request) - start
        if self._lines and self._compiles.enabled:
            summary["new_lines"] = self._lines.take()
        # A leak would make the next program's run a lie.
        tainted = _thread_state() != self._pristine or gpu.is_broken()
        return {**summary, **self._compiles.counts(), "tainted": tainted}

    def _start_over(self, definitions: str) -> None:
        if self._has_compiled:
            torch._dynamo.reset()
            _code_of.cache_clear()
            for cache in ("fxgraph", "aotautograd"):
                shutil.rmtree(
                    os.path.join(os.environ["TORCHINDUCTOR_CACHE_DIR"], cache), ignore_errors=True
                )
        self._has_compiled = False
        for holder, key, value in self._changed_settings:
            setattr(holder, key, value)
        interpreter.switch(None)
        self._changed_settings, self._missing_setting = [], ""
        for name in _settings_in(definitions):
            try:
                place = resolve_setting(name)
                self._changed_settings.append((*place, getattr(*place)))
            except AttributeError:
                self._missing_setting = name
        self._definitions = definitions
        self._namespaces = {}

    def _note_inputs_are_made(self) -> None:
        self._all_may_differ = True

    def _execute(self, run_source: str) -> dict[str, torch.Tensor | None]:
        self._all_may_differ = False
        compiled = self._compiles.enabled
        if compiled not in self._namespaces:
            namespace: dict[str, Any] = new_main() if compiled else {"__name__": "__main__"}
            namespace["inputs_are_made"] = self._note_inputs_are_made
            define(self._definitions, _DEFINITIONS, namespace)
            self._namespaces[compiled] = namespace
        define(run_source, _RUN, self._namespaces[compiled])
        results: dict[str, torch.Tensor | None] = self._namespaces[compiled]["run"]()
        return results

    def _send_observations(self, request: Message) -> float:
        """Returns the time at which PyTorch's work was done."""
        step: Message = {"type": "step", "label": "the program"}
        results = {}
        try:
            results = self._execute(request["run"])
        except Exception as error:
            step["failure"] = report.failure(error, _DEFINITIONS)
        if self._missing_setting:
            step["failure"] = {"unsupported": f"this PyTorch has no {self._missing_setting}"}
        finished = time.perf_counter()
        if request["random"]:
            step["random_state"] = report.digest(report.random_state())
        self._wire.send({**step, "state": report.global_state()})
        # Autograd is free to share a gradient's memory or not.
        aliases = report.aliases(
            item for item in results.items() if item[0] not in request["gradients"]
        )
        for label, tensor in results.items():
            report.send_tensor(self._wire, tensor, label=label, aliases=aliases.get(label, ""))
        return finished

    def _send_shadow(self, request: Message) -> None:
        shadow = Shadow(
            range(*request["runs"]), lambda: self._all_may_differ or self._compiles.depth > 0
        )
        try:
            with shadow:
                results = self._execute(request["run"])
        except Exception as error:
            self._wire.send(
                {"type": "step", "label": "", "failure": report.failure(error, _DEFINITIONS)}
            )
            return
        for label in request["labels"]:
            tensor = results[label]
            if tensor is not None:
                twins = shadow.twins_of(tensor)
                report.send_twins(self._wire, label, twins, shadow.unfollowed_in(tensor))


def new_main() -> dict[str, Any]:
    """The globals of a new `__main__`. Dynamo finds a function's globals by its module's name."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    # Raising here would make a finding of every program. `gradiff doctor` reports a missing name.
    with contextlib.suppress(AttributeError):
        torch._dynamo.symbolic_convert._import_module.cache_clear()
    return vars(main)


def define(source: str, filename: str, namespace: dict[str, Any]) -> None:
    # Dynamo reads source lines, for its messages and for some of its decisions.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(_code_of(source, filename), namespace)


# Both sides and the float64 runs share a run's source.
@functools.lru_cache(maxsize=1)
def _code_of(source: str, filename: str) -> types.CodeType:
    return compile(source, filename, "exec")


def _settings_in(definitions: str) -> list[str]:
    statements = ast.parse(definitions).body
    return [ast.unparse(s.targets[0]) for s in statements if isinstance(s, ast.Assign)]


def _thread_state() -> list[Any]:
    return [
        report.global_state(),
        str(torch._C._dispatch_tls_local_include_set()),
        str(torch._C._dispatch_tls_local_exclude_set()),
        torch._C._len_torch_dispatch_stack(),
        torch._C._len_torch_function_stack(),
        torch._C._autograd._saved_tensors_hooks_is_enabled(),
        torch._dynamo.compiled_autograd.compiled_autograd_enabled,
        torch.compiler.is_compiling(),
    ]
