"""Lists a running script's variables, in which gradiff looks for the values to compare."""

from typing import Any

import torch

from gradiff_worker.scripts import user_code

Variables = list[tuple[str, Any]]


class ScriptVariables:
    """Lists a script's locals and globals, and what the script has passed to compiled calls."""

    def __init__(self) -> None:
        # A temporary that is passed to a compiled call may get a gradient in a later backward. No
        # variable holds such a tensor, so the arguments are kept here until that backward.
        self._arguments: dict[str, Any] = {}

    def keep_arguments(self, arguments: Variables) -> None:
        self._arguments.update(arguments)

    def drop_arguments(self) -> None:
        self._arguments.clear()

    def current(self) -> Variables:
        local = [
            item
            for frame in user_code.frames()
            if frame.f_locals is not frame.f_globals
            for item in frame.f_locals.items()
        ]
        return [*local, *global_variables(), *self._arguments.items()]


def name_of_callable(model: Any) -> str:
    owner = getattr(model, "__self__", model)
    if isinstance(owner, torch.nn.Module):
        return type(owner).__name__
    return str(getattr(model, "__name__", type(model).__name__))


def named_arguments(function: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variables:
    return [(f"argument {key} of {function}", x) for key, x in (*enumerate(args), *kwargs.items())]


def global_variables() -> Variables:
    """Returns the globals of the script and of the user's other modules."""
    names = [
        (name if prefix == "__main__" else f"{prefix}.{name}", value)
        for prefix, module in user_code.modules().items()
        for name, value in list(vars(module).items())
        if not name.startswith("__")
    ]
    # The order matters, because a value is reported under the first variable that leads to it.
    # Tensors and modules go first, so that they keep their own names. Functions go last, because a
    # value that a closure captures often has a shorter name elsewhere.
    return sorted(
        names,
        key=lambda item: (
            not issubclass(type(item[1]), torch.Tensor | torch.nn.Module),
            callable(item[1]),
        ),
    )
