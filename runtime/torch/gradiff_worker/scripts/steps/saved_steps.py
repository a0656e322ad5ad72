"""Stores on disk what each step of the first eager run left behind, for later runs to load."""

import itertools
from pathlib import Path

import torch

from gradiff_worker.float64.copies import without_repeats
from gradiff_worker.observing.tensor_data import is_plain
from gradiff_worker.observing.torch_state import get_random_state, set_random_state
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.wire import Message


class SavedSteps:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def save(self, step: int, items: list[Item], is_call: bool) -> None:
        saved = {
            "tensors": {label: t.detach().clone() for label, t in _tensors_of(items).items()},
            "roles": {item.label: item.role for item in items},
            "random": get_random_state(),
            "ends_iteration": not is_call and any(item.is_restored for item in items),
        }
        torch.save(saved, self._file(step))

    def roles(self, step: int) -> dict[str, str]:
        """Returns the role of each item that the first eager run reported for a step, by label."""
        return dict(self._load(step).get("roles", {}))

    def restore(self, step: int, items: list[Item]) -> list[torch.Tensor]:
        """Gives items and the random generators their saved values, and returns the tensors set."""
        saved = self._load(step)
        restored = []
        for label, tensor in _tensors_of(items).items():
            eager = saved.get("tensors", {}).get(label)
            if eager is not None and (tensor.dtype, tensor.shape) == (eager.dtype, eager.shape):
                once = without_repeats(tensor)
                # The write goes through `data`, so that autograd does not see the tensor as
                # modified.
                with torch.inference_mode(tensor.is_inference()):
                    tensor.data[once].copy_(eager[once])
                restored.append(tensor)
        if saved:
            set_random_state(saved["random"])
        return restored

    def start_of_iteration_with(self, labels: set[str]) -> int:
        """Returns the first step of the training iteration that reports any of these labels.

        An iteration ends with a backward pass whose gradients are restored to eager's values.
        """
        start = 0
        for step in itertools.count():
            saved = self._load(step)
            roles = {role for label, role in saved.get("roles", {}).items() if label in labels}
            if not saved or roles:
                break
            start = step + 1 if saved["ends_iteration"] else start
        # Python state and the tensors left at the end may depend on any step, so those start from
        # step 0.
        return start if roles & {"value", "gradient"} and not roles & {"state", "variable"} else 0

    def _file(self, step: int) -> Path:
        return self._folder / f"{step}.pt"

    def _load(self, step: int) -> Message:
        return torch.load(self._file(step), mmap=True) if self._file(step).exists() else {}


def _tensors_of(items: list[Item]) -> dict[str, torch.Tensor]:
    return {
        item.label: item.value
        for item in items
        if isinstance(item.value, torch.Tensor)
        and is_plain(item.value)
        and not item.value._is_zerotensor()
        and item.role != "leftover"
    }
