"""Guesses arguments for an op from its schema, which gives their types but no shapes or ranges."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import torch

_SIZES = (1, 2, 3, 3, 4, 4, 5, 8, 8, 16, 17, 32)
_FLOATS = (torch.float32,) * 4 + (torch.float64, torch.bfloat16, torch.float16)
_NUMBERS = {"int": (0, 1, 1, -1, 2, 3), "float": (0.5, 0.1, 1e-5, 2.0), "bool": (False, True)}


class Drawer:
    """Draws the arguments of one call. `freedom` says how far later tensors may be from the first.

    At 0 all tensors have one shape and one floating dtype. At 1 the shapes are only related, as a
    weight's is to its input's, and at 2 some tensors are integers or bools.
    """

    def __init__(self, rng: random.Random, device: str, freedom: int) -> None:
        self._rng, self._device, self._freedom = rng, device, freedom
        self._dtype = rng.choice(_FLOATS)
        self._shape = [rng.choice(_SIZES) for _ in range(rng.choice((1, 2, 2, 2, 3, 4)))]
        if len(self._shape) == 4:
            self._shape[:2] = [min(size, 3) for size in self._shape[:2]]
        self._new_size = rng.choice(_SIZES)
        self._is_first = True

    def arguments(self, schema: Any) -> dict[str, Any]:
        """Raises ValueError if an argument without a default is of a type that cannot be drawn."""
        arguments = {}
        for argument in schema.arguments:
            draw = self._drawer_for(argument.real_type)
            if argument.has_default_value() and (draw is None or self._rng.random() < 0.4):
                continue
            if draw is None:
                raise ValueError(f"its schema does not say which values `{argument.name}` may have")
            arguments[argument.name] = draw()
        return arguments

    def _drawer_for(self, kind: Any) -> Callable[[], Any] | None:
        rng = self._rng
        if isinstance(kind, torch.OptionalType):
            present = self._drawer_for(kind.getElementType())
            return lambda: present() if present and rng.random() < 0.7 else None
        if isinstance(kind, torch.ListType):
            item = self._drawer_for(kind.getElementType())
            return item and (lambda: [item() for _ in range(rng.randint(1, 3))])
        name = {"SymInt": "int", "number": "float"}.get(str(kind), str(kind))
        if name in _NUMBERS:
            return lambda: rng.choice(_NUMBERS[name])
        return {"Tensor": self._tensor, "ScalarType": lambda: rng.choice(_FLOATS)}.get(name)

    def _tensor(self) -> torch.Tensor:
        rng, shape, dtype = self._rng, self._shape, self._dtype
        if self._freedom > 0 and not self._is_first:
            last, new = shape[-1], self._new_size
            related = [shape[-1:], shape[:1], shape[:-1], shape[-2:], shape[1:2], [new], []]
            related += [[last, new], [new, last], [*shape[:-2], last, new], shape, shape]
            shape = rng.choice(related)
        self._is_first = False
        if self._freedom > 1 and rng.random() < 0.4:
            dtype = rng.choice((torch.int64, torch.int64, torch.int32, torch.bool))
        values = torch.randn(shape) if dtype.is_floating_point else torch.randint(2, shape)
        return values.to(self._device, dtype)


def guesses(op: Any, device: str, freedom: int, count: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(freedom)
    for _ in range(count):
        yield Drawer(rng, device, freedom).arguments(op._schema)
