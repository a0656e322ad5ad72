"""Finds the modules and functions around an op, and leaves one out of compilation."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

from gradiff_worker.replay.places import ModuleNames, Place
from gradiff_worker.replay.subject import Context
from gradiff_worker.wire import Message, text


def candidates(place: Place, model: Any, names: ModuleNames) -> list[Message]:
    """Lists what `torch.compiler.disable` could leave out to avoid an op, the smallest first.

    The compiled model itself is not listed, since nothing would then be compiled.
    """
    found: list[Message] = []
    for frame in reversed(place.frames):
        if frame.function == "forward":
            break
        located = _locate(frame.file, frame.line, frame.function)
        if located and inspect.unwrap(getattr(*located)) is not model:
            line = inspect.unwrap(getattr(*located)).__code__.co_firstlineno
            found.append({"function": frame.function, "file": text(frame.file), "line": line})
    root = getattr(model, "__self__", model)
    return found + [
        {"module": text(name), "owner": text(names.owner_of(module)), "identity": id(module)}
        for module in reversed(place.modules)
        if module is not root and (name := names.name_of(module)) is not None
    ]


def patch_for(candidate: Message, names: ModuleNames) -> Callable[[], Context]:
    """Returns a function that makes a context in which the candidate is not compiled."""
    if candidate["identity"]:
        holder, name = names.module_with_id(candidate["identity"]), "forward"
    else:
        located = _locate(candidate["file"], candidate["line"], candidate["function"])
        assert located is not None
        holder, name = located
    # Every replay gets the same wrapper, because Dynamo's guards check its identity.
    disabled = torch.compiler.disable(getattr(holder, name))
    return functools.partial(mock.patch.object, holder, name, disabled)


def _locate(file: str, line: int, name: str) -> tuple[Any, str] | None:
    """Returns the Python module or class that holds the function at a line, and its name there."""
    for module in list(sys.modules.values()):
        if not inspect.ismodule(module) or vars(module).get("__file__") != file:
            continue
        for holder in (module, *filter(inspect.isclass, vars(module).values())):
            function = vars(holder).get(name)
            if inspect.isfunction(function) and _spans(inspect.unwrap(function), file, line):
                return holder, name
    return None


def _spans(function: Any, file: str, line: int) -> bool:
    code = function.__code__
    last = max(number or 0 for _, _, number in code.co_lines())
    return bool(code.co_filename == file and code.co_firstlineno <= line <= last)
