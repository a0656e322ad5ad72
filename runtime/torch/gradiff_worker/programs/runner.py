"""Runs the Python source that gradiff made from a program, and sends back the results."""

import ast
import contextlib
import os
import shutil
import time
import warnings
from pathlib import Path
from typing import Any

import torch

from gradiff_worker.backends import triton_interpreter
from gradiff_worker.backends.declines import declined_op
from gradiff_worker.backends.quick_build import QuickBuild
from gradiff_worker.backends.records import register_own_backends
from gradiff_worker.compiling import fast_compile
from gradiff_worker.compiling.line_coverage import line_coverage
from gradiff_worker.compiling.monitor import CompileMonitor
from gradiff_worker.compiling.options import CompileOptions
from gradiff_worker.compiling.parts import CompilerParts
from gradiff_worker.custom_ops.faults import first_fault
from gradiff_worker.float64.optimizers import optimizer_steps_in_tensors
from gradiff_worker.float64.runs import Float64Runs
from gradiff_worker.inspection.options import optional_passes
from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.messages import send_float64_runs, send_tensor
from gradiff_worker.observing.tensor_data import digest, find_aliases
from gradiff_worker.observing.torch_state import get_random_state, global_state
from gradiff_worker.programs import opaque_ops
from gradiff_worker.programs.source import define, forget_code, new_main
from gradiff_worker.settings import require_setting, restore_on_exit
from gradiff_worker.wire import Message, Wire

_DEFINITIONS = "<program>"
_RUN = "<run>"


class ProgramRunner:
    """Runs programs, and keeps the latest one's functions so that a rerun need not recompile."""

    def __init__(self, wire: Wire, tracing: Message | None) -> None:
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        fast_compile.skip_needless_work()
        register_own_backends()
        self._wire = wire
        self._monitor = CompileMonitor(CompileOptions())
        self._quick_build = QuickBuild()
        self._lines = None if tracing is None else line_coverage()
        if self._lines and tracing is not None:
            self._lines.follow_programs(tracing["focus_files"])
        self._definitions = ""
        # The source of the current program's functions, and how its kernels are built. When
        # either changes, all compiled code is discarded.
        self._program = ("", False, False)
        self._missing_setting = ""
        # The program's globals for compiled runs (key True) and for eager runs (key False).
        self._namespaces: dict[bool, dict[str, Any]] = {}
        self._undo_settings = contextlib.ExitStack()
        self._has_compiled = False
        # Whether the float64 runs add rounding error to every op, and not only to those in compiled
        # functions and backward passes. A program sets it, after creating its inputs, when PyTorch
        # is compared with another engine, because that engine has its own kernel for every op.
        self._every_op_may_differ = False
        self._initial_thread_state = _thread_state()

    def run(self, request: Message) -> Message:
        summary: Message = {}
        start = time.perf_counter()
        program = (request["definitions"], request["interpreter"] is None, request["quick_build"])
        if request["forget"] or program != self._program:
            self._start_over(request["definitions"])
            self._program = program
        triton_interpreter.switch(request["interpreter"])
        self._quick_build.enabled = request["quick_build"]
        self._monitor.enabled = request["side"] == "compiled"
        self._has_compiled |= self._monitor.enabled
        self._monitor.reset_counts()
        with self._wire.batch():
            if request["side"] == "float64":
                self._send_float64_runs(request)
            elif request["side"] == "custom_op_checks":
                summary["fault"] = first_fault(lambda: self._execute(request["run"]))
            else:
                parts = CompilerParts(request["skipped_parts"] or [])
                is_watched = self._monitor.enabled and request["skipped_parts"] is not None
                with parts.watching() if is_watched else contextlib.nullcontext():
                    summary["seconds"] = self._send_observations(request) - start
                summary["parts"] = parts.used
        if self._lines and self._monitor.enabled:
            summary["lines"] = self._lines.take()
        # If a program leaks global state or breaks the GPU, the next program's results could not be
        # trusted. "tainted" tells gradiff to replace this worker.
        tainted = _thread_state() != self._initial_thread_state or gpu.is_broken()
        return {**summary, **self._monitor.counts(), "tainted": tainted}

    def _start_over(self, definitions: str) -> None:
        if self._has_compiled:
            torch._dynamo.reset()
            forget_code()
            for cache in ("fxgraph", "aotautograd"):
                shutil.rmtree(
                    Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], cache), ignore_errors=True
                )
        self._has_compiled = False
        self._quick_build.forget_waiting()
        self._undo_settings.close()
        torch.set_num_threads(1)
        triton_interpreter.switch(None)
        self._missing_setting = ""
        for name in _settings_in(definitions):
            try:
                require_setting(name)
                restore_on_exit(self._undo_settings, name)
            except AttributeError:
                self._missing_setting = name
        for name in _unknown_passes_in(definitions):
            self._missing_setting = f"optional pass {name}"
        self._definitions = definitions
        self._namespaces = {}

    def _note_inputs_are_made(self) -> None:
        self._every_op_may_differ = True

    def _execute(self, run_source: str) -> dict[str, torch.Tensor | None]:
        self._every_op_may_differ = False
        compiled = self._monitor.enabled
        if compiled not in self._namespaces:
            # An eager `torch.cond` calls Dynamo too, so the eager run needs a module of its own.
            namespace = new_main("__main__" if compiled else "__eager__")
            namespace["inputs_are_made"] = self._note_inputs_are_made
            namespace["_require_op"] = opaque_ops.require_op
            namespace["_check_result_types"] = (
                opaque_ops.ignore_result_types if compiled else opaque_ops.check_result_types
            )
            define(self._definitions, _DEFINITIONS, namespace)
            self._namespaces[compiled] = namespace
        define(run_source, _RUN, self._namespaces[compiled])
        results: dict[str, torch.Tensor | None] = self._namespaces[compiled]["run"]()
        return results

    def _send_observations(self, request: Message) -> float:
        """Runs the program, sends its results, and returns the time at which it finished."""
        step: Message = {"type": "step", "label": "the program"}
        results = {}
        try:
            results = self._execute(request["run"])
        except opaque_ops.MissingOpError as error:
            step["failure"] = {"unsupported": str(error)}
        except Exception as error:
            step["failure"] = describe_failure(error, _DEFINITIONS)
            if self._monitor.enabled and request["may_decline"] and (op := declined_op(error)):
                step["failure"] |= {"declined": True, "declined_op": op}
        if self._missing_setting:
            step["failure"] = {"unsupported": f"this PyTorch has no {self._missing_setting}"}
        finished = time.perf_counter()
        if request["random"]:
            step["random_state"] = digest(get_random_state())
            torch.manual_seed(0)
            step["drew_random"] = step["random_state"] != digest(get_random_state())
        self._wire.send({**step, "state": global_state()})
        # Autograd may or may not let gradients share memory, so their aliasing is not reported.
        compared = results.items() if request["compares_aliases"] else []
        aliases = find_aliases(item for item in compared if item[0] not in request["gradients"])
        for label, tensor in results.items():
            send_tensor(self._wire, tensor, label=label, aliases=aliases.get(label, ""))
        return finished

    def _send_float64_runs(self, request: Message) -> None:
        float64 = Float64Runs(
            range(*request["runs"]), lambda: self._every_op_may_differ or self._monitor.depth > 0
        )
        try:
            with optimizer_steps_in_tensors(lambda: self._monitor.depth > 0), float64:
                results = self._execute(request["run"])
        except Exception as error:
            self._wire.send(
                {"type": "step", "label": "", "failure": describe_failure(error, _DEFINITIONS)}
            )
            return
        for label in request["labels"]:
            tensor = results[label]
            if tensor is not None:
                copies = float64.copies_of(tensor)
                unfollowed = float64.unfollowed_in(tensor)
                # If GradScaler skips a step that rounding could allow, no op marks the parameters.
                if tensor.is_leaf and tensor.requires_grad:
                    unfollowed = unfollowed or float64.unfollowed
                send_float64_runs(self._wire, label, copies, unfollowed)


def _settings_in(definitions: str) -> list[str]:
    """Returns the names of the PyTorch settings that a program's Python source changes.

    Every top-level assignment in that source is such a setting.
    """
    statements = ast.parse(definitions).body
    return [ast.unparse(s.targets[0]) for s in statements if isinstance(s, ast.Assign)]


def _unknown_passes_in(definitions: str) -> list[str]:
    """Returns the optional passes that a program's source turns on and that this PyTorch lacks."""
    unknown = []
    for statement in ast.parse(definitions).body:
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Dict):
            setting = ast.unparse(statement.targets[0]).rpartition(".")[2]
            known = optional_passes().get(setting.replace("fusion_options", "passes"), [])
            unknown += [name for name in ast.literal_eval(statement.value) if name not in known]
    return unknown


def _thread_state() -> list[Any]:
    return [
        global_state(),
        str(torch._C._dispatch_tls_local_include_set()),
        str(torch._C._dispatch_tls_local_exclude_set()),
        torch._C._len_torch_dispatch_stack(),
        torch._C._len_torch_function_stack(),
        torch._C._autograd._saved_tensors_hooks_is_enabled(),
        torch._dynamo.compiled_autograd.compiled_autograd_enabled,
        torch.compiler.is_compiling(),
    ]
