"""Reports the effects of each call that a script makes to a compiled function or module."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from gradiff_worker.compiling.monitor import CompiledFunction, CompileMonitor
from gradiff_worker.observing.tensor_data import digest
from gradiff_worker.observing.torch_state import get_random_state
from gradiff_worker.scripts.steps import effects, python_values
from gradiff_worker.scripts.steps.captures import Captures
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.scripts.steps.python_values import PythonValue
from gradiff_worker.scripts.steps.reachable import reachable_from
from gradiff_worker.scripts.steps.recorder import Step, StepRecorder
from gradiff_worker.scripts.steps.variables import (
    ScriptVariables,
    Variables,
    global_variables,
    name_of_callable,
    named_arguments,
)


class CallWatcher:
    """Reports what each compiled call returns, and what the call changes in the script's state."""

    def __init__(
        self,
        recorder: StepRecorder,
        monitor: CompileMonitor,
        variables: ScriptVariables,
        captures: Captures | None,
    ) -> None:
        self._captures = captures
        self._recorder = recorder
        self._monitor = monitor
        self._variables = variables
        self._variables_before_call: Variables = []
        # The labels of the Python values that changed while Dynamo was compiling a frame.
        self._changed_by_compiler: set[str] = set()

    def on_call(
        self,
        compiled: CompiledFunction,
        call: Callable[[], Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Runs a script's compiled call, reports its effects to gradiff, and returns its result."""
        recorder, name = self._recorder, name_of_callable(compiled.model)
        with recorder.step(f"the call of {name}", "call") as step:
            with recorder.hidden_from_script():
                given = named_arguments(name, args, kwargs)
                self._variables.keep_arguments([*given, (name, compiled.model)])
                arguments = reachable_from(given).tensors
                self._variables_before_call = self._variables.current()
                before = effects.Snapshot(reachable_from(self._variables_before_call))
                random_before = digest(get_random_state())
                capture = self._captures and self._captures.before_call(
                    recorder.steps_done, compiled, (args, kwargs), self._variables_before_call
                )
            uncompiled_before = self._monitor.calls_without_graph
            result = recorder.run(call, step)
            with recorder.hidden_from_script():
                if capture:
                    capture.note_result(result)
                returned = reachable_from([(f"the result of {name}", result)], once=False)
                step.message.update(
                    ran_graph=self._monitor.calls_without_graph == uncompiled_before,
                    draws=digest(get_random_state()) != random_before,
                    unreadable=returned.unreadable,
                )
                items = effects.results(returned, arguments) + self._changes(before, step)
                recorder.report(step, items)
                self._variables_before_call = []
            return result

    @contextlib.contextmanager
    def around_compile(self) -> Iterator[None]:
        """Notes the Python values that change while Dynamo compiles a frame.

        Compiling runs the user's backends, passes and fake kernels, which may count their calls.
        Eager never runs that code, so such a change is no divergence.
        """
        before = self._python_values()
        try:
            yield
        finally:
            after = self._python_values()
            self._changed_by_compiler |= {
                f"{name} after the call" for name in after if after[name] != before.get(name)
            }

    def _python_values(self) -> dict[str, PythonValue]:
        with self._recorder.hidden_from_script():
            return reachable_from(self._variables_before_call + global_variables()).values

    def _changes(self, before: effects.Snapshot, step: Step) -> list[Item]:
        after = reachable_from(self._variables.current())
        in_eager = self._recorder.roles_in_eager()
        if in_eager is None:
            return before.changes(after, None)
        has_own_backend = self._monitor.options.names_own_backend()
        items = [
            item
            for item in before.changes(after, lambda label: step.full_label(label) in in_eager)
            if not isinstance(item.value, PythonValue)
            or step.full_label(item.label) in in_eager
            or not (item.label in self._changed_by_compiler or has_own_backend)
        ]
        # If the call assigned a variable in eager and that variable does not exist in the current
        # run, it is reported as undefined, so that the oracle sees the difference.
        reported = {step.full_label(item.label) for item in items}
        return items + [
            Item(label.removesuffix(step.suffix), python_values.UNDEFINED, role)
            for label, role in in_eager.items()
            if role == "variable" and label not in reported
        ]
