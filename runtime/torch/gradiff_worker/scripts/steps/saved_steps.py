"""Saves the tensors from each compiled call and backward pass of a script's first eager run.

Later runs of the script load them from disk, to continue from the same values.
"""

import itertools
from pathlib import Path

import torch
from torch.utils.serialization import config as serialization_config

from gradiff_worker.float64.copies import without_repeats
from gradiff_worker.observing.sampling import Sample, is_large, pick_samples
from gradiff_worker.observing.tensor_data import is_plain
from gradiff_worker.observing.torch_state import get_random_state, set_random_state
from gradiff_worker.scripts.steps.effects import Item
from gradiff_worker.wire import Message


class SavedSteps:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def save(self, step: int, items: list[Item], is_call: bool) -> None:
        saved = {
            "tensors": {
                label: _without_spare_memory(t) for label, t in tensors_by_label(items).items()
            },
            "roles": {item.label: item.role for item in items},
            "random": get_random_state(),
            "ends_iteration": not is_call and any(item.is_restored for item in items),
        }
        with serialization_config.patch("save.compute_crc32", False):
            torch.save(saved, self._file(step))

    def samples(self, step: int, items: list[Item], picks_anew: bool) -> dict[str, Sample]:
        """Returns the elements at which each large tensor of a step is compared, by its label.

        The compiled run that is to be judged picks them, and later runs report the same ones.
        """
        file = self._folder / f"{step}.samples.pt"
        large = {label: t for label, t in tensors_by_label(items).items() if is_large(t)}
        if large and picks_anew:
            torch.save(pick_samples(self._load(step).get("tensors", {}), large), file)
        return torch.load(file, weights_only=False) if large and file.exists() else {}

    def roles(self, step: int) -> dict[str, str]:
        """Maps the label of each saved value to its role, such as "value" or "gradient".

        `step` is the number of a compiled call or backward pass in the script's first eager run.
        """
        return dict(self._load(step).get("roles", {}))

    def restore(self, step: int, items: list[Item]) -> list[torch.Tensor]:
        """Overwrites the tensors in `items` with the values that the first eager run saved.

        `step` is the number of a compiled call or backward pass. The random generators are restored
        too. Returns the tensors that were overwritten.
        """
        saved = self._load(step)
        restored = []
        for label, tensor in tensors_by_label(items).items():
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
        """Returns where the training iteration starts that produces a value named in `labels`.

        The result is an index into the script's compiled calls and backward passes. An iteration
        ends with a backward pass, after which the gradients are reset to eager's values.
        """
        start = 0
        for step in itertools.count():
            saved = self._load(step)
            roles = {role for label, role in saved.get("roles", {}).items() if label in labels}
            if not saved or roles:
                break
            start = step + 1 if saved["ends_iteration"] else start
        # Python values, and tensors that remain when the script ends, may depend on any earlier
        # iteration. For those the result is 0, the start of the script.
        return start if roles & {"value", "gradient"} and not roles & {"state", "variable"} else 0

    def _file(self, step: int) -> Path:
        return self._folder / f"{step}.pt"

    def _load(self, step: int) -> Message:
        return torch.load(self._file(step), mmap=True) if self._file(step).exists() else {}


def _without_spare_memory(tensor: torch.Tensor) -> torch.Tensor:
    # `torch.save` writes a tensor's whole storage, which for a view may be a whole data set.
    is_whole = tensor.nbytes == tensor.untyped_storage().nbytes() and not tensor._is_view()
    return tensor.detach() if is_whole else tensor.detach().clone()


def tensors_by_label(items: list[Item]) -> dict[str, torch.Tensor]:
    return {
        item.label: item.value
        for item in items
        if isinstance(item.value, torch.Tensor)
        and is_plain(item.value)
        and not item.value._is_zerotensor()
        and item.role != "leftover"
    }
