"""Reports a script's steps, which are its compiled calls, its backward passes and its end.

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
    # Text such as " (call 2)" that is appended to the label of each value that this call or
    # backward pass reports, so that labels stay unique when a script loops.
    suffix: str

    def full_label(self, label: str) -> str:
        return text(label + self.suffix)


class StepRecorder:
    """Sends gradiff the values from each of a script's compiled calls and backward passes.

    `CallWatcher` and `BackwardWatcher` decide which values those are.
    """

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
        self.steps_done = 0
        self._reason_to_stop: str | None = None
        self._occurrences: collections.Counter[str] = collections.Counter()

    @contextlib.contextmanager
    def step(self, label: str, noun: str) -> Iterator[Step]:
        """Waits until this thread may run a compiled call or backward pass, and yields its record.

        When a label recurs, it is numbered with `noun`, as in "the call of f (call 2)".
        """
        with self.scheduler.turn():
            # GPU errors surface late. Waiting for earlier kernels here keeps their errors from
            # being blamed on the compiled call or backward pass that is about to start.
            gpu.synchronize()
            self._occurrences[noun + label] += 1
            count = self._occurrences[noun + label]
            suffix = f" ({noun} {count})" if count > 1 else ""
            thread = f" in thread {number}" if (number := self.scheduler.thread_number()) else ""
            message = {"label": text(label + suffix + thread), "line": user_code.line_in_main()}
            try:
                yield Step(message, suffix)
            finally:
                # The script is stopped only here, where PyTorch's modes are the script's own again,
                # because its calls may be replayed afterwards.
                if self._reason_to_stop is not None:
                    self._stop(self._reason_to_stop)

    def run(self, work: Callable[[], Any], step: Step) -> Any:
        """Runs `work`, which is a compiled call or a backward pass, and returns its result.

        An exception is reported to gradiff as the failure of `step`, and is then raised again.
        """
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
        """Sends gradiff the values, `items`, that a compiled call or backward pass produced.

        Call it inside `with self.hidden_from_script()`, because it runs tensor ops of its own.
        """
        for item in items:
            item.label = step.full_label(item.label)
        step.message.update(
            state=global_state(),
            random_state=digest(get_random_state()),
            backward_autocast=sorted(self.backward_autocasts),
        )
        picked = self._saved.samples(self.steps_done, items, self._request["picks_samples"])
        with self._wire.batch():
            self._wire.send({"type": "step", **step.message})
            for item in items:
                self._sender.send(item, picked.get(item.label))
        restored = self._save_or_restore(items, is_call="ran_graph" in step.message)
        self.steps_done += 1
        self._reason_to_stop = self._sender.end_step(self.steps_done, restored)
        if self._reason_to_stop is None and self.steps_done >= self._request["max_steps"]:
            self._reason_to_stop = "limit"

    def roles_in_eager(self) -> dict[str, str] | None:
        """Returns what the script's first eager run reported for the current call or backward pass.

        The result maps each value's label, with any suffix such as " (call 2)", to a role such as
        "value" or "gradient". It is None during the first eager run itself.
        """
        return None if self._request["is_first_run"] else self._saved.roles(self.steps_done)

    @contextlib.contextmanager
    def hidden_from_script(self) -> Iterator[None]:
        """Hides gradiff's own tensor ops from the script's modes, transforms and warning filters.

        An exception inside the context is gradiff's fault and not PyTorch's. It stops the script,
        which is then reported as one that gradiff cannot check.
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
            self._saved.save(self.steps_done, items, is_call)
            return []
        chosen = [item for item in items if item.is_restored or self._request["replaces_results"]]
        return self._saved.restore(self.steps_done, chosen)
