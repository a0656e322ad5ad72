"""Collects calls that a custom op accepts, with their types, for the generator to build on."""

import contextlib
import itertools
import re
import traceback
from collections.abc import Iterable
from typing import Any

import torch

from gradiff_worker import imports
from gradiff_worker.custom_ops.backward_check import has_backward, is_checkable
from gradiff_worker.custom_ops.calls import Call, bind, copied, tensors_of
from gradiff_worker.custom_ops.drawing import guesses
from gradiff_worker.custom_ops.schema_checks import check_aliases
from gradiff_worker.wire import Message, text

_MOST_SAMPLES = 100
# How many guesses are made with each degree of freedom. The next degree is tried only if the op
# refuses nearly all of them, since an op is often not meant for everything that it accepts.
_GUESSES = (200, 2000, 3000)
_ENOUGH_SAMPLES = 20
_MOST_ELEMENTS = 20_000
_DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
_AUTOCASTS = (torch.bfloat16, torch.float16)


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
        results = {"none": self._result_types(call)}
        if not results["none"]["types"] and not call.written():
            raise ValueError("the op neither returns nor writes a tensor")
        for dtype in _AUTOCASTS:
            with contextlib.suppress(Exception):
                under_autocast = Call(self.op, arguments, (self._device, dtype))
                results[_dtype_name(dtype)] = self._result_types(under_autocast)
        self._samples.append(_Encoder(call, is_users).sample() | {"results": results})
        self._takes_float64 = self._takes_float64 or is_checkable(call)

    def _result_types(self, call: Call) -> Message:
        try:
            result = call.run(copied(call.arguments))
        except RuntimeError:
            # A call that only fails PyTorch's own test for aliases is kept, to become a finding.
            if not check_aliases(call):
                raise
            result = tensors_of(call.arguments)[0]
        is_sequence = isinstance(result, tuple | list)
        items = result if is_sequence else [result]
        types = [_type_of(item) if isinstance(item, torch.Tensor) else None for item in items]
        return {"types": types if any(types) else [], "is_sequence": is_sequence and any(types)}


class _Encoder:
    """Writes a call's arguments in the form that `inspection/pattern_steps.py` describes."""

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
        if isinstance(value, list | tuple):
            return [self._encode(name, item) for item in value]
        if isinstance(value, torch.Tensor):
            key = str(len(self._operands))
            is_written = name in self._call.written()
            self._operands[key] = self._operand(value) | {"is_written": is_written}
            return {"ref": key}
        if isinstance(value, float):
            return {"real": repr(value)}
        if isinstance(value, str) and not re.fullmatch(r"[\w ,.>-]*", value, re.ASCII):
            raise ValueError(
                f"a program's text may hold only letters, digits and _ ,.->: {value!r}"
            )
        if isinstance(value, str | torch.dtype):
            return {"word": str(value)}
        if isinstance(value, torch.device):
            return {"word": "target.device"}
        if value is None or isinstance(value, int):
            return {} if value is None else value
        raise ValueError(f"a program cannot hold an argument of type {type(value).__name__}")

    def _operand(self, tensor: torch.Tensor) -> Message:
        operand = _type_of(tensor)
        # Indices, offsets and masks must often fit each other, so their values are kept.
        if not tensor.is_floating_point():
            return operand | {"values": tensor.flatten().long().tolist()}
        if self._is_users and bool((tensor > 0).all()):
            return operand | {"range": "unit" if bool((tensor < 1).all()) else "positive"}
        return operand


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _type_of(tensor: torch.Tensor) -> Message:
    if _dtype_name(tensor.dtype) not in _DTYPES.split():
        raise ValueError(f"a program cannot hold a tensor of {tensor.dtype}")
    if tensor.numel() > _MOST_ELEMENTS:
        raise ValueError(f"a sample's tensors may have at most {_MOST_ELEMENTS} elements")
    return {"dtype": _dtype_name(tensor.dtype), "shape": list(tensor.shape)}
