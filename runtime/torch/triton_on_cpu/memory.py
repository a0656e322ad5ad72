"""Checks that a kernel accesses only its own tensors. Triton's interpreter checks no addresses."""

from typing import Any

import numpy as np
import torch


class Memory:
    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = []

    def allow(self, tensors: list[torch.Tensor]) -> None:
        """Makes the storages of these tensors the only memory that a kernel may access."""
        storages = [tensor.untyped_storage() for tensor in tensors]
        self._spans = [(s.data_ptr(), s.data_ptr() + s.nbytes()) for s in storages]

    def outside(self, pointers: Any, mask: Any) -> Any:
        """Returns a mask of the pointers that `mask` enables and that are out of bounds.

        Returns None if there are no such pointers.
        """
        active = np.broadcast_to(mask.data, pointers.data.shape)
        addresses = pointers.data[active]
        if not addresses.size:
            return None
        low, high = int(addresses.min()), int(addresses.max())
        if any(start <= low and high < end for start, end in self._spans):
            return None
        outside = active.copy()
        for start, end in self._spans:
            outside &= (pointers.data < start) | (pointers.data >= end)
        return outside if outside.any() else None
