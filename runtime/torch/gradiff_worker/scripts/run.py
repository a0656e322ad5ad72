"""Runs a user's script, and reports the results of each compiled call and backward pass.

A worker runs one script and is then discarded.
"""

import contextlib
import gc
import math
import os
import random
from os import _exit as hard_exit
from typing import Any, NoReturn

import torch
import torch._inductor.config

from gradiff_worker.backends import triton_interpreter
from gradiff_worker.compiling.monitor import CompileMonitor
from gradiff_worker.compiling.options import CompileOptions
from gradiff_worker.environment import validate
from gradiff_worker.float64.allocator import keep_freed_memory
from gradiff_worker.float64.optimizers import optimizer_steps_in_tensors
from gradiff_worker.float64.runs import Float64Runs
from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.replay.server import ReplayServer
from gradiff_worker.scripts import as_python, own_settings, python_numbers, streams, user_code
from gradiff_worker.scripts.first_run import FirstRunFacts
from gradiff_worker.scripts.own_checks import OwnChecks
from gradiff_worker.scripts.steps.backward import BackwardWatcher
from gradiff_worker.scripts.steps.calls import CallWatcher
from gradiff_worker.scripts.steps.captures import Captures, free_optimizers
from gradiff_worker.scripts.steps.ending import report_end
from gradiff_worker.scripts.steps.recorder import StepRecorder
from gradiff_worker.scripts.steps.saved_steps import SavedSteps
from gradiff_worker.scripts.steps.senders import Float64Sender, Sender, ValueSender
from gradiff_worker.scripts.steps.variables import ScriptVariables
from gradiff_worker.scripts.threads import ThreadScheduler
from gradiff_worker.settings import apply_setting
from gradiff_worker.wire import Message, Wire, text


class ScriptRun:
    """One run of a script: eager, compiled, or eager with the float64 runs beside it."""

    def __init__(self, wire: Wire, request: Message) -> None:
        self._wire = wire
        self._request = request
        self._monitor = monitor = CompileMonitor(
            CompileOptions(request["backend"], request["mode"], request["dropped_compile_options"])
        )
        monitor.enabled = request["side"] == "compiled"
        self._facts = FirstRunFacts(monitor)
        torch._inductor.config.compile_threads = torch._inductor.config.decide_compile_threads()
        triton_interpreter.switch(request["interpreter"] if monitor.enabled else None)
        self._float64 = (
            Float64Runs(range(*request["runs"]), lambda: monitor.depth > 0)
            if request["side"] == "float64"
            else None
        )
        self._scheduler = ThreadScheduler(monitor.other_threads, self._around_script_code)
        sender = self._set_up_float64(self._float64) if self._float64 else self._value_sender()
        self._recorder = StepRecorder(
            wire, request, sender, self._scheduler, lambda why: self._end({"stopped": why})
        )
        self._captures = Captures(monitor, request) if request["is_captured"] else None
        self._own_checks = OwnChecks(
            None if request["is_first_run"] else request["failing_in_eager"]
        )

    def run(self) -> NoReturn:
        self._watch_steps()
        self._prepare()
        failure = None
        with self._around_script_code():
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

    def _around_script_code(self) -> contextlib.AbstractContextManager[Any]:
        return self._float64 or contextlib.nullcontext()

    def _value_sender(self) -> Sender:
        # Only the script's first run is stopped after sending `max_bytes` of tensors. Later runs
        # must get as far as the first did, even if their tensors are larger.
        is_limited = self._request["is_first_run"]
        return ValueSender(self._wire, self._request["max_bytes"] if is_limited else math.inf)

    def _set_up_float64(self, runs: Float64Runs) -> Sender:
        wanted, first_step = set(self._request.get("labels", ())), 0
        # gradiff's follow-up requests for float64 runs concern a single compiled call or backward
        # pass. To save time, the training iterations before it are not repeated in float64.
        if not self._request["is_first_round"]:
            first_step = SavedSteps(self._request["trace"]).start_of_iteration_with(wanted)
        sender = Float64Sender(self._wire, runs, wanted, first_step)

        def note_clock() -> None:
            sender.has_read_clock |= self._monitor.depth > 0

        keep_freed_memory()
        # The worker ends with the script, so the change to the optimizers is never undone.
        optimizer_steps_in_tensors(lambda: self._monitor.depth > 0)
        python_numbers.watch_numpy(runs)
        python_numbers.on_clock(note_clock)
        if self._request["follows_numbers"]:
            python_numbers.read_from_copies(runs)
        return sender

    def _watch_steps(self) -> None:
        variables = ScriptVariables()
        calls = CallWatcher(self._recorder, self._monitor, variables, self._captures)

        def on_call(*call: Any) -> Any:
            self._facts.note_settings()
            # The compiler settings that gradiff asked for are applied again before each compiled
            # call, because the script may have overwritten them.
            self._apply_settings()
            return calls.on_call(*call)

        self._monitor.on_call = on_call
        if self._monitor.enabled:
            self._monitor.around_compile = calls.around_compile
        BackwardWatcher(self._recorder, self._monitor, variables, self._captures).install()

    def _prepare(self) -> None:
        """Gives each run of the script the same seeds and stdin, and applies gradiff's settings."""
        random.seed(0)
        torch.manual_seed(0)
        with contextlib.suppress(ImportError):
            import numpy

            numpy.random.seed(0)
        torch._inductor.config.fallback_random = True
        self._apply_settings()
        if self._request["is_first_run"]:
            self._watch_first_run()
        streams.set_up_streams(self._wire, self._request["input"])
        as_python.on_hard_exit(lambda status: self._finish(_describe(SystemExit(status))))
        # A forked child, such as a data loader's worker, must not write to the parent's socket.
        os.register_at_fork(after_in_child=self._stop_recording)

    def _watch_first_run(self) -> None:
        # If a script sets variables such as TORCHINDUCTOR_* before it imports PyTorch, gradiff
        # restarts the worker with them. They may change PyTorch's default settings, so the request
        # then carries the original defaults in `stock_settings`.
        given = self._request["stock_settings"]
        self._facts.stock_settings = given or own_settings.stock_settings()
        if not given:
            own_settings.on_variables_before_import(self._ask_for_restart)
        python_numbers.on_read(self._facts.note_number_read)

    def _ask_for_restart(self, variables: dict[str, str]) -> None:
        self._finish(None, variables=variables, stock_settings=self._facts.stock_settings)

    def _stop_recording(self) -> None:
        self._monitor.depth += 1
        self._monitor.other_threads.clear()
        if self._float64:
            self._float64.is_skipping = True

    def _apply_settings(self) -> None:
        for setting in self._request["settings"]:
            apply_setting(setting["name"], setting["value"])

    def _finish(self, failure: Message | None, **fields: Any) -> NoReturn:
        if error := self._scheduler.first_error:
            failure = failure or describe_failure(error, user_code.main_file())
        report_end(self._recorder, failure)
        self._end(fields)

    def _end(self, fields: Message) -> NoReturn:
        summary = {**self._monitor.counts(), "failed_comparisons": self._own_checks.failures}
        if self._request["is_first_run"]:
            summary |= self._facts.summary()
        server = ReplayServer(self._wire)
        if self._captures:
            summary |= self._captures.offer_to(server)
        self._wire.send({"type": "done", **summary, **fields})
        self._stop_recording()
        triton_interpreter.switch(None)
        # The worker keeps answering after the script has ended. gradiff may ask it for replays or,
        # if a C++ build failed, to test the C++ compiler that the script chose.
        for count, request in enumerate(iter(self._wire.receive, None)):
            if count == 0:
                free_optimizers()
                # Otherwise each full garbage collection would visit all the script's objects.
                gc.freeze()
                as_python.undo_shut_down()
            is_replay = request["op"] == "replay"
            self._wire.send(
                {"type": "done", **(server.answer(request) if is_replay else validate(request))}
            )
        # The process exits without raising, because the script could catch an exception and go on.
        hard_exit(0)


def _describe(error: BaseException) -> Message | None:
    """Describes the exception that ended a script, or returns None for an exit with status 0."""
    if isinstance(error, SystemExit) and not error.code:
        return None
    failure = describe_failure(error, user_code.main_file())
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        # Code that exits with a status, as argparse does, usually prints the reason just before.
        failure["type"] = f"exit status {error.code}"
        failure["message"] = text(streams.last_line_printed())
    return failure
