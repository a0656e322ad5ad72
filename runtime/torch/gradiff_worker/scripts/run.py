"""Runs a user's script, unmodified, under a recorder. A worker runs one and is then discarded."""

import contextlib
import os
import random
import resource
from os import _exit as hard_exit
from typing import Any, NoReturn

import torch
import torch._inductor.config
from torch.utils.hooks import RemovableHandle

from gradiff_worker.backends import triton_interpreter
from gradiff_worker.compiling.monitor import CompileMonitor
from gradiff_worker.environment import validate
from gradiff_worker.float64.allocator import keep_freed_memory
from gradiff_worker.float64.optimizers import keep_optimizer_steps_in_tensors
from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.scripts import as_python, own_settings, python_numbers, streams, user_code
from gradiff_worker.scripts.own_checks import OwnChecks
from gradiff_worker.scripts.steps.recorder import Recorder
from gradiff_worker.settings import apply_setting
from gradiff_worker.wire import Message, Wire, text


class ScriptRun:
    def __init__(self, wire: Wire, request: Message) -> None:
        self._wire = wire
        self._request = request
        self._memory_before = _peak_memory()
        self._hooks_before = RemovableHandle.next_id
        self._monitor = monitor = CompileMonitor()
        monitor.enabled = request["side"] == "compiled"
        monitor.backend = request["backend"]
        monitor.mode = request["mode"]
        monitor.dropped_options = request["dropped_compile_options"]
        triton_interpreter.switch(request["interpreter"] if monitor.enabled else None)
        self._recorder = Recorder(wire, request, monitor, lambda why: self._end({"stopped": why}))
        self._own_checks = OwnChecks(
            None if request["is_first_run"] else request["failing_in_eager"]
        )
        # What the first eager run learns of the script, for later runs and for experiments.
        self._stock_settings: dict[str, str] = {}
        self._own_settings: dict[str, Message] = {}
        self._numbers_read = {"reads_numbers": False, "reads_numbers_in_call": False}

    def run(self) -> NoReturn:
        self._prepare()
        failure = None
        with self._recorder.float64 or contextlib.nullcontext():
            try:
                exec(*as_python.load(self._request))
            except as_python.CannotStart as error:
                self._end({"syntax_error": text(error)})
            except BaseException as error:
                failure = _describe(error)
            try:
                as_python.shut_down()
                gpu.synchronize()
            except RuntimeError as error:
                failure = failure or _describe(error)
        self._finish(failure)

    def _prepare(self) -> None:
        """Gives every run the same random numbers, and the settings under test."""
        random.seed(0)
        torch.manual_seed(0)
        with contextlib.suppress(ImportError):
            import numpy

            numpy.random.seed(0)
        torch._inductor.config.fallback_random = True
        self._apply_settings()
        record_call = self._monitor.on_call

        def on_call(*call: Any) -> Any:
            for setting in own_settings.changed_from(self._stock_settings):
                self._own_settings.setdefault(setting["name"], setting)
            # Again, since an experiment must win over what the script itself sets.
            self._apply_settings()
            return record_call(*call)

        self._monitor.on_call = on_call
        if float64 := self._recorder.float64:
            keep_freed_memory()
            keep_optimizer_steps_in_tensors(lambda: self._monitor.depth > 0)
            python_numbers.watch_numpy(float64)
            python_numbers.on_clock(self._note_clock)
            if self._request["follows_numbers"]:
                python_numbers.read_from_copies(float64)
        if self._request["is_first_run"]:
            self._watch_first_run()
        streams.set_up_streams(self._wire, self._request["input"])
        as_python.on_hard_exit(lambda status: self._finish(_describe(SystemExit(status))))
        # A child, such as a data loader's, must not write to the parent's connection.
        os.register_at_fork(after_in_child=self._leave_unrecorded)

    def _watch_first_run(self) -> None:
        self._stock_settings = self._request["stock_settings"] or own_settings.stock_settings()
        if not self._request["stock_settings"]:
            own_settings.on_variables_before_import(self._ask_for_restart)

        def note_number() -> None:
            self._numbers_read["reads_numbers"] = True
            self._numbers_read["reads_numbers_in_call"] |= self._monitor.depth > 0

        python_numbers.on_read(note_number)

    def _note_clock(self) -> None:
        self._recorder.has_read_clock |= self._monitor.depth > 0

    def _ask_for_restart(self, variables: dict[str, str]) -> None:
        self._finish(None, variables=variables, stock_settings=self._stock_settings)

    def _leave_unrecorded(self) -> None:
        self._monitor.depth += 1
        self._monitor.other_threads.clear()
        if self._recorder.float64:
            self._recorder.float64.is_skipping = True

    def _apply_settings(self) -> None:
        for setting in self._request["settings"]:
            apply_setting(setting["name"], setting["value"])

    def _finish(self, failure: Message | None, **fields: Any) -> NoReturn:
        self._recorder.finish(failure)
        self._end(fields)

    def _end(self, fields: Message) -> NoReturn:
        summary = {**self._monitor.counts(), "failed_comparisons": self._own_checks.failures}
        if self._request["is_first_run"]:
            summary.update(
                backends=self._monitor.backends_named,
                compile_options=self._monitor.options_named,
                own_settings=list(self._own_settings.values()),
                identifiers=sorted(user_code.identifiers()),
                adds_hooks=RemovableHandle.next_id != self._hooks_before,
                **self._numbers_read,
                uses_gpu=torch.cuda.is_initialized(),
                memory_bytes=_peak_memory() - self._memory_before,
            )
        self._wire.send({"type": "done", **summary, **fields})
        # After a failed build, gradiff asks whether the C++ compiler that the script chose works.
        while request := self._wire.receive():
            self._wire.send({"type": "done", **validate(request)})
        # Raising would let the script catch it and go on.
        hard_exit(0)


def _describe(error: BaseException) -> Message | None:
    """Nothing for an exit with the status 0."""
    if isinstance(error, SystemExit) and not error.code:
        return None
    failure = describe_failure(error, user_code.main_file())
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        # argparse, for one, prints the reason and then exits.
        failure["type"] = f"exit status {error.code}"
        failure["message"] = text(streams.last_line_printed())
    return failure


def _peak_memory() -> int:
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return int(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + on_gpu)
