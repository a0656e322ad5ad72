"""Collects calls that a custom op accepts, with their types, for the generator to build on."""

import contextlib
import itertools
import traceback
from collections.abc import Iterable
from typing import Any

import torch

from gradiff_worker import imports
from gradiff_worker.custom_ops.backward_check import has_backward, is_checkable
from gradiff_worker.custom_ops.calls import Call, bind, copied, tensors_of
from gradiff_worker.custom_ops.drawing import guesses
from gradiff_worker.custom_ops.schema_checks import check_aliases
from gradiff_worker.samples import encoding
from gradiff_worker.wire import Message, text

_MOST_SAMPLES = 100
# How many guesses are made with each degree of freedom. The next degree is tried only if the op
# refuses nearly all of them, since an op is often not meant for everything that it accepts.
_GUESSES = (200, 2000, 3000)
_ENOUGH_SAMPLES = 20


def describe(name: str, device: str) -> Message:
    """Replies with the op's samples, or with an "error" if the user's sample function is faulty."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    collector = _Collector(imports.op_named(name), device)
    functions = imports.declared("gradiff_samples")
    if name not in functions:
        collector.guess()
        return collector.description()
    try:
        for args in itertools.islice(functions[name](device), _MOST_SAMPLES):
            positional = (args,) if isinstance(args, torch.Tensor) else args
            is_named = isinstance(args, dict)
            collector.add(args if is_named else bind(collector.op, positional, {}), is_users=True)
    except Exception:
        return {"error": text(f"a sample of {name} fails:\n{traceback.format_exc(limit=-3)}")}
    return collector.description()


class _Collector:
    def __init__(self, op: Any, device: str) -> None:
        self.op, self._device = op, device
        self._samples: list[Message] = []
        self._takes_float64 = False
        self._refusal = "its sample function yields nothing"

    def description(self) -> Message:
        return {
            "schema": text(self.op._schema),
            "samples": self._samples,
            "has_backward": has_backward(self.op),
            "takes_float64": self._takes_float64,
            "refusal": "" if self._samples else text(self._refusal, 300),
        }

    def guess(self) -> None:
        for freedom, count in enumerate(_GUESSES):
            if len(self._samples) >= _ENOUGH_SAMPLES:
                return
            try:
                self._add_accepted(guesses(self.op, self._device, freedom, count))
            except ValueError as error:
                self._refusal = str(error)

    def _add_accepted(self, candidates: Iterable[dict[str, Any]]) -> None:
        for arguments in candidates:
            if len(self._samples) == _MOST_SAMPLES:
                return
            try:
                self.add(arguments, is_users=False)
            except Exception as error:
                reason = f"{type(error).__name__}: {error}".partition("\n")[0]
                self._refusal = f"it refuses the arguments that were tried, the last with {reason}"

    def add(self, arguments: dict[str, Any], is_users: bool) -> None:
        call = Call(self.op, arguments)
        result = self._result_of(call)
        results = encoding.results_of(result)
        if not results["results"] and not call.written():
            raise ValueError("the op neither returns nor writes a tensor")
        dtype = next((tensor.dtype for tensor in tensors_of(arguments)), torch.float32)
        # Autograd does not follow a custom op that writes to an operand.
        differentiates = has_backward(self.op) and not call.written()
        variants = [encoding.variant(dtype, None, result, differentiates)]
        for autocast in encoding.AUTOCASTS:
            with contextlib.suppress(Exception):
                result = self._result_of(Call(self.op, arguments, (self._device, autocast)))
                if encoding.results_of(result) == results:
                    variants.append(encoding.variant(dtype, autocast, result, differentiates))
        self._samples.append(_Encoder(call, is_users).sample() | results | {"variants": variants})
        self._takes_float64 = self._takes_float64 or is_checkable(call)

    def _result_of(self, call: Call) -> Any:
        try:
            return call.run(copied(call.arguments))
        except RuntimeError:
            # A call that only fails PyTorch's own test for aliases is kept, to become a finding.
            if not check_aliases(call):
                raise
            return tensors_of(call.arguments)[0]


class _Encoder:
    """Describes a call's arguments and operands."""

    def __init__(self, call: Call, is_users: bool) -> None:
        self._call, self._is_users = call, is_users
        self._operands: dict[str, Message] = {}

    def sample(self) -> Message:
        """Lists the arguments with their keywords, which are "" for those that go by position."""
        arguments = []
        by_position = True
        for declared in self._call.op._schema.arguments:
            is_given = declared.name in self._call.arguments
            by_position = by_position and is_given and not declared.kwarg_only
            if is_given:
                value = self._encode(declared.name, self._call.arguments[declared.name])
                arguments.append(["" if by_position else declared.name, value])
        return {"arguments": arguments, "operands": self._operands}

    def _encode(self, name: str, value: Any) -> Any:
        def name_operand(tensor: torch.Tensor) -> str:
            key = str(len(self._operands))
            is_written = name in self._call.written()
            self._operands[key] = self._operand(tensor) | {"is_written": is_written}
            return key

        return encoding.encode(value, name_operand)

    def _operand(self, tensor: torch.Tensor) -> Message:
        operand = encoding.type_of(tensor)
        if tensor.is_complex():
            return operand
        # Indices, offsets and masks must often fit each other, so their values are kept.
        if not tensor.is_floating_point():
            return operand | {"values": tensor.flatten().long().tolist()}
        if self._is_users and bool((tensor.double() > 0).all()):
            return operand | {"range": "unit" if bool((tensor.double() < 1).all()) else "positive"}
        return operand
