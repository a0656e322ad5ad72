"""Sends gradiff the values from a script's compiled calls and backward passes."""

import contextlib
from typing import Protocol

import torch

from gradiff_worker.float64.runs import NUMPY, Float64Runs
from gradiff_worker.observing.messages import send_float64_runs, send_tensor
from gradiff_worker.observing.sampling import Sample, sample_for
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.scripts.steps.python_values import PythonValue
from gradiff_worker.wire import Wire


class Sender(Protocol):
    """Sends a script's results: tensors in eager and compiled runs, and else float64 copies."""

    def send(self, item: Item, picked: Sample | None) -> None:
        """`picked` is the sample that the compiled run picked for a large tensor, if any."""

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Returns a context for gradiff's own tensor ops, which the float64 runs do not repeat."""

    def end_step(self, steps_done: int, restored: list[torch.Tensor]) -> str | None:
        """Decides, after each compiled call or backward pass, whether to stop the script.

        Returns None to go on, or else the reason to stop, which is "" if all the work is done.
        `restored` lists the tensors that have just been reset to their values in the first eager
        run.
        """


class ValueSender:
    """Sends the results of an eager or compiled run, and stops the script after `max_bytes`."""

    def __init__(self, wire: Wire, max_bytes: float) -> None:
        self._wire = wire
        self._bytes_left = max_bytes

    def send(self, item: Item, picked: Sample | None) -> None:
        fields = {"label": item.label, "role": item.role, "aliases": item.aliases}
        tensor = item.value
        if isinstance(tensor, PythonValue):
            fields.update(dtype=tensor.kind, text=str(tensor))
            tensor = tensor.as_tensor()
        send_tensor(self._wire, tensor, sample_for(tensor, picked), **fields)
        self._bytes_left -= 0 if tensor is None else tensor.numel() * tensor.element_size()

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def end_step(self, steps_done: int, restored: list[torch.Tensor]) -> str | None:
        return "limit" if self._bytes_left < 0 else None


class Float64Sender:
    """Sends the float64 runs' values of the results named in `wanted`, then stops the script."""

    def __init__(self, wire: Wire, runs: Float64Runs, wanted: set[str], first_step: int) -> None:
        """To save time, the first `first_step` compiled calls and backward passes skip float64."""
        # Whether a compiled function has called a clock such as `time.time()`. Any Python value may
        # then differ between runs, so the oracle claims no divergence in one.
        self.has_read_clock = False
        self._wire = wire
        self._runs = runs
        self._wanted = wanted
        self._first_step = first_step
        runs.is_skipping = first_step > 0

    def send(self, item: Item, picked: Sample | None) -> None:
        if item.label not in self._wanted or item.value is None:
            return
        runs = self._runs
        tensor = item.value.as_tensor() if isinstance(item.value, PythonValue) else item.value
        unfollowed = NUMPY if item.is_array else runs.unfollowed_in(tensor) or runs.unfollowed
        if isinstance(item.value, PythonValue) and not unfollowed:
            unfollowed = (
                NUMPY if item.value.numpy_dtype else "the clock" if self.has_read_clock else ""
            )
        sample = sample_for(tensor, picked)
        send_float64_runs(self._wire, item.label, runs.copies_of(tensor), unfollowed, sample)
        self._wanted.remove(item.label)

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return self._runs.paused()

    def end_step(self, steps_done: int, restored: list[torch.Tensor]) -> str | None:
        for tensor in restored:
            self._runs.forget(tensor)
        self._runs.is_skipping = steps_done < self._first_step
        self._runs.unfollowed = ""
        return None if self._wanted else ""
