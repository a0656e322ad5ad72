"""What each step of the first eager run left behind, on disk for the later runs."""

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
        """The role of each item that eager reported, by its label."""
        return dict(self._load(step).get("roles", {}))

    def restore(self, step: int, items: list[Item]) -> list[torch.Tensor]:
        """Gives these items and the random generators eager's values. Returns the tensors set."""
        saved = self._load(step)
        restored = []
        for label, tensor in _tensors_of(items).items():
            eager = saved.get("tensors", {}).get(label)
            if eager is not None and (tensor.dtype, tensor.shape) == (eager.dtype, eager.shape):
                once = without_repeats(tensor)
                # Through `data`, so that autograd sees no write.
                with torch.inference_mode(tensor.is_inference()):
                    tensor.data[once].copy_(eager[once])
                restored.append(tensor)
        if saved:
            set_random_state(saved["random"])
        return restored

    def start_of_iteration_with(self, labels: set[str]) -> int:
        """The step after the last backward that comes before any of these items."""
        start = 0
        for step in itertools.count():
            saved = self._load(step)
            roles = {role for label, role in saved.get("roles", {}).items() if label in labels}
            if not saved or roles:
                break
            start = step + 1 if saved["ends_iteration"] else start
        # Python state, and what the script leaves at its end, may come from any step.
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
