"""Numbers the steps of a script, reports each one, and stops the script at the request's limits.

The first eager run also saves the tensors that each step leaves behind. A later run reports its own
tensors and then loads the saved ones, so every step starts from eager's state and rounding errors
do not build up from step to step.
"""

import collections
import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gradiff_worker.observing import gpu
from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.observing.tensor_data import digest
from gradiff_worker.observing.torch_state import get_random_state, global_state
from gradiff_worker.scripts import user_code
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.scripts.steps.saved_steps import SavedSteps
from gradiff_worker.scripts.steps.senders import Sender
from gradiff_worker.scripts.threads import ThreadScheduler
from gradiff_worker.wire import Message, Wire, text


@dataclasses.dataclass
class Step:
    """A compiled call, a backward pass or the end of the script, before it has been reported."""

    message: Message
    # This text, such as " (call 2)", makes the labels of the step's items unique in the script.
    suffix: str

    def full_label(self, label: str) -> str:
        return text(label + self.suffix)


class StepRecorder:
    """Sends each step to gradiff. The watchers in this package decide what a step contains."""

    def __init__(
        self,
        wire: Wire,
        request: Message,
        sender: Sender,
        scheduler: ThreadScheduler,
        stop: Callable[[str], None],
    ) -> None:
        """`stop` takes the reason for stopping the script, and does not return."""
        self.scheduler = scheduler
        # Every autocast state under which a backward pass has run so far.
        self.backward_autocasts: set[str] = set()
        self._wire = wire
        self._request = request
        self._sender = sender
        self._stop = stop
        self._saved = SavedSteps(request["trace"])
        self._steps_done = 0
        self._occurrences: collections.Counter[str] = collections.Counter()

    @contextlib.contextmanager
    def step(self, label: str, noun: str) -> Iterator[Step]:
        """Waits for this thread's turn and starts a step. A repeated label gets "(`noun` 2)"."""
        with self.scheduler.turn():
            # Without a wait, an error in an earlier GPU kernel would be blamed on the new step.
            gpu.synchronize()
            self._occurrences[noun + label] += 1
            count = self._occurrences[noun + label]
            suffix = f" ({noun} {count})" if count > 1 else ""
            thread = f" in thread {number}" if (number := self.scheduler.thread_number()) else ""
            message = {"label": text(label + suffix + thread), "line": user_code.line_in_main()}
            yield Step(message, suffix)

    def run(self, work: Callable[[], Any], step: Step) -> Any:
        """Returns the result of `work`. If `work` raises, the step is reported as failed."""
        try:
            result = work()
            gpu.synchronize()
        except Exception as error:
            with self.hidden_from_script():
                step.message["failure"] = describe_failure(error, user_code.main_file())
                self.report(step, [])
            raise
        return result

    def report(self, step: Step, items: list[Item]) -> None:
        """Sends a finished step. The caller must be inside `hidden_from_script`."""
        for item in items:
            item.label = step.full_label(item.label)
        step.message.update(
            state=global_state(),
            random_state=digest(get_random_state()),
            backward_autocast=sorted(self.backward_autocasts),
        )
        with self._wire.batch():
            self._wire.send({"type": "step", **step.message})
            for item in items:
                self._sender.send(item)
        restored = self._save_or_restore(items, is_call="ran_graph" in step.message)
        self._steps_done += 1
        if (reason := self._sender.end_step(self._steps_done, restored)) is not None:
            self._stop(reason)
        if self._steps_done >= self._request["max_steps"]:
            self._stop("limit")

    def roles_in_eager(self) -> dict[str, str] | None:
        """Returns the role of each item that the first eager run reported for the current step.

        The keys are full labels. During the first eager run itself, the result is None.
        """
        return None if self._request["is_first_run"] else self._saved.roles(self._steps_done)

    @contextlib.contextmanager
    def hidden_from_script(self) -> Iterator[None]:
        """Hides gradiff's own tensor ops from the script's modes, transforms and warning filters.

        An exception inside the context is gradiff's fault, so it is reported as "unsupported".
        """
        try:
            with (
                torch._C.DisableTorchFunction(),
                torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack(),
                self._sender.paused(),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore")
                yield
        except Exception as error:
            why = text(f"gradiff cannot observe this script ({type(error).__name__}: {error})", 300)
            self._wire.send(
                {"type": "step", "label": "", "state": [], "failure": {"unsupported": why}}
            )
            self._stop("error")

    def _save_or_restore(self, items: list[Item], is_call: bool) -> list[torch.Tensor]:
        if self._request["is_first_run"]:
            self._saved.save(self._steps_done, items, is_call)
            return []
        chosen = [item for item in items if item.is_restored or self._request["replaces_results"]]
        return self._saved.restore(self._steps_done, chosen)
