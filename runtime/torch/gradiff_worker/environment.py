"""Describes the installed PyTorch, and checks that it accepts the user's options."""

import ast
import importlib
import platform
import sys

import torch

from gradiff_worker.backends import cpp_compiler
from gradiff_worker.backends.records import as_argument, available_backends
from gradiff_worker.backends.triton_interpreter import triton_version
from gradiff_worker.settings import require_setting
from gradiff_worker.wire import Message, text


def describe(thorough: bool) -> Message:
    description: Message = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "executable": text(sys.executable),
        "cuda": torch.version.cuda or "",
        "gpu": _gpu_name(),
        "triton": triton_version(),
        "backends": available_backends(),
    }
    if thorough:
        description["vector_isa"] = _vector_isa()
    return description


def _gpu_name() -> str:
    try:
        return torch.cuda.get_device_name() if torch.cuda.is_available() else ""
    except RuntimeError:  # CUDA refuses to start in the fork of a process that has started it.
        return ""


def _vector_isa() -> str:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    try:
        isa = pick_vec_isa()
    except RuntimeError:  # The probe fails when there is no C++ compiler.
        return ""
    return str(isa) if isa else ""


def find_backend(name: str) -> Message:
    """Returns a message with an "error" field unless "module:attribute" names a function."""
    try:
        return {} if callable(as_argument(name)) else {"error": text(f"{name} is not a function")}
    except (AttributeError, ValueError) as error:
        return {"error": text(error)}


def validate(request: Message) -> Message:
    """Returns a message with an "error" field if the user's `--mode` or `--config` is invalid.

    If the request's "compiler" field is true, it checks instead that Inductor's C++ compiler works.
    """
    if request.get("compiler"):
        reason = cpp_compiler.why_broken()
        return {"error": text(reason)} if reason else {}
    try:
        if request["mode"]:
            importlib.import_module("torch._inductor").list_mode_options(request["mode"])
        for setting in request["settings"]:
            require_setting(setting["name"])
            ast.literal_eval(setting["value"])
    except (AttributeError, ImportError, RuntimeError, SyntaxError, ValueError) as error:
        return {"error": text(error)}
    return {}
