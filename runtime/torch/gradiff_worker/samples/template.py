"""Holds a call of an op, so that it can be repeated on other tensors as a program would."""

import contextlib
import pkgutil
from typing import Any

import torch

from gradiff_worker.samples.encoding import InexpressibleError, encode, type_of


class Template:
    """A call whose tensors can be replaced. It raises if a program could not spell the call."""

    def __init__(
        self, callable_name: str, args: tuple[Any, ...], kwargs: dict[str, Any], device: str
    ) -> None:
        self.callable_name, self.device = callable_name, device
        self._function = pkgutil.resolve_name(callable_name)
        self._args = args
        self._kwargs = {key: value for key, value in kwargs.items() if key != "requires_grad"}
        if self._kwargs.get("device") is not None:
            self._kwargs["device"] = torch.device(device)
        # The tensors among the arguments, in order.
        self.operands: list[torch.Tensor] = []
        named = [*(("", value) for value in args), *self._kwargs.items()]
        self.arguments = [[key, encode(value, self._name_operand)] for key, value in named]

    def _name_operand(self, tensor: torch.Tensor) -> str:
        type_of(tensor)
        if tensor.device.type != self.device:
            raise InexpressibleError("a program keeps all its tensors on one device")
        # A program's inputs have no gaps and no offset, whatever the sample's have.
        self.operands.append(tensor.detach().clone(memory_format=torch.contiguous_format))
        return str(len(self.operands) - 1)

    def run(self, operands: list[torch.Tensor], autocast: torch.dtype | None = None) -> Any:
        remaining = iter(operands)

        def replaced(value: Any) -> Any:
            # A program spells every sequence as a list, which a few ops refuse.
            if isinstance(value, list | tuple):
                return [replaced(item) for item in value]
            return next(remaining) if isinstance(value, torch.Tensor) else value

        args = replaced(self._args)
        kwargs = {key: replaced(value) for key, value in self._kwargs.items()}
        with torch.autocast(self.device, autocast) if autocast else contextlib.nullcontext():
            return self._function(*args, **kwargs)
