"""Runs a call or a piece of a graph on request, and sends its results for the oracle to judge."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import torch

from gradiff_worker.float64.optimizers import optimizer_steps_in_tensors
from gradiff_worker.float64.runs import Float64Runs
from gradiff_worker.observing.sampling import Sample, is_large, pick_samples
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.scripts.steps.saved_steps import tensors_by_label
from gradiff_worker.scripts.steps.senders import Float64Sender, ValueSender
from gradiff_worker.wire import Message, Wire

Context = contextlib.AbstractContextManager[Any]
# Several float64 runs are made at once, if their copies of the tensors fit in this many bytes.
_BYTES_FOR_FLOAT64_RUNS = 256 << 20


@dataclasses.dataclass
class Results:
    """The results of a forward or backward pass. Its tensors are valid until the next pass."""

    message: Message
    items: list[Item]


class Subject:
    """Something that can be run again and again, eagerly or compiled, from the same state."""

    def __init__(self) -> None:
        # The elements at which large tensors are compared. The first compiled run picks them.
        self.samples: dict[str, Sample] = {}
        self._large_in_eager: dict[str, torch.Tensor] = {}
        self._bytes_per_float64_run: int | None = None

    def run(self, compiled: bool, around: Context) -> Iterator[Results]:
        """Runs the forward and then the backward pass, each inside `around`."""
        raise NotImplementedError

    def summary(self) -> Message:
        """Describes the latest run, with the fields of `CompileMonitor.counts`."""
        return {"calls": 1, "graphs_built": 1}

    def send_run(self, wire: Wire, compiled: bool, picks_samples: bool) -> None:
        sender = ValueSender(wire, math.inf)
        for results in self.run(compiled, contextlib.nullcontext()):
            if picks_samples:
                self._prepare_samples(results.items, compiled)
            with wire.batch():
                wire.send({"type": "step", "state": [], **results.message})
                for item in results.items:
                    sender.send(item, self.samples.get(item.label))
        if compiled:
            self._large_in_eager.clear()

    def _prepare_samples(self, items: list[Item], compiled: bool) -> None:
        tensors = tensors_by_label(items)
        if compiled:
            self.samples |= pick_samples(self._large_in_eager, tensors)
            return
        gradients = {item.label for item in items if item.role == "gradient"}
        for label, tensor in tensors.items():
            # Any tensor but a gradient may be part of the state, which the next run overwrites.
            if is_large(tensor):
                self._large_in_eager[label] = tensor if label in gradients else tensor.data.clone()

    def send_float64_runs(self, wire: Wire, request: Message) -> None:
        """Makes the first of the requested float64 runs that fit in memory together.

        The first message says where it stopped, so that gradiff can ask for the rest.
        """
        first, end = request["runs"]
        size = self._bytes_per_float64_run
        end = min(end, first + (1 if size is None else max(1, _BYTES_FOR_FLOAT64_RUNS // size)))
        runs = Float64Runs(
            range(first, end), lambda: True, request["has_light_noise"], varies_undefined_casts=True
        )
        wire.send({"type": "runs", "end": end})
        wanted = set(request["labels"])
        sender = Float64Sender(wire, runs, wanted, 0)
        with optimizer_steps_in_tensors(lambda: True):
            for results in self.run(False, runs):
                wire.send({"type": "step", **results.message})
                for item in results.items:
                    sender.send(item, self.samples.get(item.label))
                if not wanted:
                    break
        self._bytes_per_float64_run = max(size or 1, runs.bytes_per_run())
