"""Imports what the user gave with `--import`, and finds the ops that it defines."""

import importlib
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from gradiff_worker.wire import Message

modules: list[ModuleType] = []
# The names of the ops that the imports have defined, such as "myops::swish" or "myops::add.out".
op_names: list[str] = []


def load(imports: list[Message]) -> None:
    if not imports:
        return
    others = set(torch._C._dispatch_get_all_op_names())
    packages = {each["module"].partition(".")[0] for each in imports}
    define, load_library = torch.library.Library.define, torch.ops.load_library

    # The user's code may import libraries, and further parts of PyTorch, that define ops too. Those
    # are not the user's to fix, and some of them write files.
    def define_and_note(library: Any, schema: str, *args: Any, **kwargs: Any) -> Any:
        if _is_called_by_dependency(packages):
            name = schema.partition("(")[0].rpartition("::")[2].strip()
            others.add(f"{library.ns}::{name}")
        return define(library, schema, *args, **kwargs)

    def load_and_note(path: Any) -> None:
        before = set(torch._C._dispatch_get_all_op_names())
        load_library(path)
        if _is_called_by_dependency(packages):
            others.update(set(torch._C._dispatch_get_all_op_names()) - before)

    with (
        mock.patch.object(torch.library.Library, "define", define_and_note),
        mock.patch.object(torch.ops, "load_library", load_and_note),
    ):
        modules.extend(map(_import, imports))
    op_names.extend(sorted(set(torch._C._dispatch_get_all_op_names()) - others))


def why_not_loadable(imports: list[Message]) -> str:
    """Imports the modules, and returns the traceback if that fails, from the user's code on."""
    try:
        load(imports)
        declared("gradiff_samples")
        declared("gradiff_inexact_backward")
    except BaseException as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename not in (__file__, importlib.__file__)
            and not frame.filename.startswith("<frozen importlib")
        ]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        return ("Traceback (most recent call last):\n" if frames else "") + "".join(lines).rstrip()
    return ""


def declared(attribute: str) -> dict[str, Any]:
    """Merges what the imported modules list under `attribute`, by the ops' names."""
    merged: dict[str, Any] = {}
    for module in modules:
        listed = getattr(module, attribute, {})
        if isinstance(listed, list | tuple | set):
            listed = dict.fromkeys(listed)
        if not isinstance(listed, dict):
            raise TypeError(f"{attribute} must be a dict or a list, by the ops' names")
        merged |= listed
    if unknown := merged.keys() - op_names:
        raise ValueError(
            f"{attribute} names {next(iter(unknown))!r}, which no --import defines. If an "
            "installed package defines it, give that package with --import too."
        )
    return merged


def op_named(name: str) -> Any:
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def _import(wanted: Message) -> ModuleType:
    sys.path.insert(0, wanted["folder"])
    module = importlib.import_module(wanted["module"])
    found = getattr(module, "__file__", None) or "built into Python"
    if wanted["file"] and os.path.realpath(found) != os.path.realpath(wanted["file"]):
        raise ImportError(f"another module is named {wanted['module']} ({found}); rename the file")
    return module


def _is_called_by_dependency(packages: set[str]) -> bool:
    """Whether the module being imported is PyTorch's, or is installed and not in `packages`."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    importing = next((frame for frame in frames if frame.f_code.co_name == "<module>"), None)
    if importing is None:
        return False
    package = str(importing.f_globals.get("__name__")).partition(".")[0]
    is_installed = {"site-packages", "dist-packages"} & set(
        Path(importing.f_code.co_filename).parts
    )
    return package not in packages and (package == "torch" or bool(is_installed))
