"""Turns numbers, strings and containers into values that the oracle can compare as tensors."""

import collections
import dataclasses
import enum
import hashlib
import numbers
import re
import reprlib
import sys
from typing import Any

import torch

from gradiff_worker.wire import text

SEQUENCES = (list, tuple, collections.deque)
_PRINTABLE = (str, bytes, complex, range, enum.Enum, torch.dtype, torch.device)
_LARGEST_EXACT = 2**53
# An integer close to one of these addresses is probably an `id()`, which differs from run to run.
_SOME_ADDRESSES = (id(object()), id(type), id(torch.Tensor))
_ADDRESS_SPAN = 2**37
_ADDRESS_IN_TEXT = re.compile(r"0x[0-9a-f]{12}")


@dataclasses.dataclass(frozen=True)
class PythonValue:
    # The kind is "int", "float" or "bool", or "object" for any other value.
    kind: str
    # What is compared between runs: the number itself, or for any other value a string that stands
    # for it. A container's string gives only its length or keys, because its elements are compared
    # separately.
    key: float | str
    source: Any = dataclasses.field(default=None, compare=False)
    # The name of the dtype for a floating-point NumPy scalar, and otherwise empty.
    numpy_dtype: str = ""

    def as_tensor(self) -> torch.Tensor:
        number = self.key
        if isinstance(number, str):
            # A string is compared by its hash, which is cut to six bytes so that float64 holds it
            # exactly.
            digest = hashlib.sha1(number.encode(errors="replace")).digest()
            number = int.from_bytes(digest[:6], "little")
        dtype = (
            getattr(torch, self.numpy_dtype or "float64") if self.kind == "float" else torch.int64
        )
        return torch.tensor(number, dtype=dtype, device="cpu")

    def __str__(self) -> str:
        return text(_Short().repr(self.source) if self.source is not None else self.key, 200)


UNDEFINED = PythonValue("object", "undefined")
TENSOR = PythonValue("object", "a tensor")


def is_numpy(value: Any, *names: str) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), tuple(getattr(numpy, n) for n in names))


def _is_address(number: int) -> bool:
    return number > _ADDRESS_SPAN and any(abs(number - a) < _ADDRESS_SPAN for a in _SOME_ADDRESSES)


def is_stable_key(key: Any) -> bool:
    """Whether a dict key's `repr` is the same in every run of a script, as an address is not."""
    if isinstance(key, tuple):
        return all(map(is_stable_key, key))
    if isinstance(key, int):
        return not _is_address(key)
    return key is None or isinstance(key, (float, *_PRINTABLE))


def of_scalar(value: Any) -> PythonValue | None:
    # A 0-dim array is treated as a NumPy scalar, because compiled code returns such an array where
    # eager returns a scalar.
    if is_numpy(value, "generic", "ndarray") and not value.shape:
        if value.dtype.name in ("float16", "float32", "float64"):
            return PythonValue("float", value.item(), value.item(), value.dtype.name)
        value = value.item()
    if value is None:
        return PythonValue("object", "None")
    if isinstance(value, bool):
        return PythonValue("bool", int(value), value)
    if isinstance(value, float):
        return PythonValue("float", float(value), value)
    if isinstance(value, int) and _is_address(value):
        return PythonValue("object", "an address")
    if isinstance(value, int) and abs(value) <= _LARGEST_EXACT:
        return PythonValue("int", int(value), value)
    if isinstance(value, int):
        return PythonValue("object", hex(value))
    if isinstance(value, (numbers.Number, *_PRINTABLE)):
        return PythonValue("object", _ADDRESS_IN_TEXT.sub("", repr(value)), value)
    return None


def of_container(value: Any) -> PythonValue | None:
    """Returns a summary of a container's length and keys, or None if `value` is no container.

    As with `==`, a list differs from a tuple, and the order of keys matters only in an OrderedDict.
    """
    if isinstance(value, SEQUENCES):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return PythonValue("object", f"a {kind} of {len(value)} items", value)
    if isinstance(value, dict | set | frozenset):
        keys = [repr(key) for key in list(value) if is_stable_key(key)]
        if not isinstance(value, collections.OrderedDict):
            keys.sort()
        return PythonValue("object", f"{len(value)} keys: {keys}", value)
    return None


def of_object(value: Any, attributes: list[str]) -> PythonValue:
    name = value.__name__ if isinstance(value, type) else f"a {type(value).__name__}"
    listed = f" with the attributes {', '.join(sorted(attributes))}" if attributes else ""
    return PythonValue("object", name + listed)


def are_equal(a: PythonValue, b: PythonValue) -> bool:
    return a.kind == b.kind and (a.key == b.key or (a.key != a.key and b.key != b.key))


class _Short(reprlib.Repr):
    """Makes short text for a value without calling a user's `__repr__`, which may do anything."""

    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 80
        self.maxlevel = 2

    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, torch.Tensor):
            return "tensor(...)"
        # An OrderedDict is shown as a list, because `repr_dict` sorts keys and would hide their
        # order.
        if isinstance(x, collections.OrderedDict):
            return f"OrderedDict({self.repr_list(list(x.items()), level + 1)})"
        if isinstance(x, dict):
            return self.repr_dict(x, level)
        if isinstance(x, SEQUENCES) and level == self.maxlevel and len(x) > self.maxlist:
            return f"{self.repr_list(list(x), level)} ({len(x)} items)"
        if isinstance(x, SEQUENCES):
            return self.repr_tuple(x, level) if type(x) is tuple else self.repr_list(list(x), level)
        if x is None or isinstance(x, (numbers.Number, set, frozenset, *_PRINTABLE)):
            return super().repr1(x, level)
        return f"<{type(x).__name__}>"
