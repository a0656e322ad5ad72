"""What this PyTorch is and can do."""

import ast
import contextlib
import importlib
import platform
from collections.abc import Iterator
from typing import Any

import torch
import torch._dynamo

from gradiff_worker import interpreter, toolchain
from gradiff_worker.wire import Message, text


def describe(thorough: bool) -> Message:
    triton = triton_version()
    backends = torch._dynamo.list_backends(exclude_tags=())
    description = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "cuda": torch.version.cuda or "",
        "gpu": _gpu_name(),
        "triton": triton,
        "backends": sorted([*backends, "inductor_triton"]) if triton else backends,
    }
    if thorough:
        description["vector_isa"] = _vector_isa()
    return description


def _gpu_name() -> str:
    try:
        return torch.cuda.get_device_name() if torch.cuda.is_available() else ""
    except RuntimeError:  # the process was forked from one that had started CUDA
        return ""


def triton_version() -> str:
    """Empty unless Triton's interpreter, which also needs NumPy, can be imported."""
    try:
        importlib.import_module("triton.runtime.interpreter")
    except ImportError:
        return ""
    return str(importlib.import_module("triton").__version__)


def _vector_isa() -> str:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    try:
        isa = pick_vec_isa()
    except RuntimeError:  # no C++ compiler
        return ""
    return str(isa) if isa else ""


def warm_up(request: Message) -> Message:
    """Does the imports and probes that a first compile does, and leaves no compiled code."""
    threads = torch.get_num_threads()
    # OpenMP's threads would not survive a fork.
    torch.set_num_threads(1)
    try:
        interpreter.switch(request["interpreter"])
        # Without gradients: autograd refuses to run in the fork of a process that has used it.
        with _applied(request["settings"]):
            compiled = torch.compile(lambda x: (x @ x).sin(), backend=request["backend"])
            compiled(torch.ones(2, 2, device=request["device"])).cpu()
        import_compiler()
    except Exception as error:
        return {"error": text(f"{type(error).__name__}: {error}")}
    finally:
        interpreter.switch(None)
        torch._dynamo.reset()
        torch.set_num_threads(threads)
    return {}


def import_compiler() -> None:
    # What the first backward would import. A later PyTorch may have moved them.
    for module in ("networkx", "torch._inductor.lowering", "torch._inductor.compile_fx"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)


def resolve_setting(name: str) -> tuple[Any, str]:
    """The object that holds a setting such as `torch._inductor.config.cpp.simdlen`, and its key."""
    package, _, path = name.partition(".config.")
    holder = importlib.import_module(f"{package}.config")
    *groups, key = path.split(".")
    for group in groups:
        holder = getattr(holder, group)
    return holder, key


def apply_setting(name: str, value: str) -> None:
    """`value` is a Python literal, in which dtypes such as `torch.bfloat16` may stand too."""
    holder, key = resolve_setting(name)
    setattr(holder, key, ast.literal_eval(_DTypes().visit(ast.parse(value, mode="eval"))))


class _DTypes(ast.NodeTransformer):
    """Makes constants of dtypes, so that a value can be read without running it."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dtype: Any = vars(torch).get(node.attr)
        is_dtype = ast.unparse(node.value) == "torch" and isinstance(dtype, torch.dtype)
        return ast.Constant(dtype) if is_dtype else node


@contextlib.contextmanager
def _applied(settings: list[Message]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for setting in settings:
            place = resolve_setting(setting["name"])
            undo.callback(setattr, *place, getattr(*place))
            apply_setting(setting["name"], setting["value"])
        yield


def _require_setting(name: str) -> None:
    getattr(*resolve_setting(name))
    package, _, path = name.partition(".config.")
    # A config module has other attributes too, such as its functions and the modules it imports.
    declared = getattr(importlib.import_module(f"{package}.config"), "_config", None)
    if declared is not None and path not in declared:
        raise AttributeError(f"{name} is not a setting")


def validate(request: Message) -> Message:
    """Says what is wrong with `--mode` and `--config`, or on request with the C++ compiler."""
    if request.get("compiler"):
        reason = toolchain.why_broken()
        return {"error": text(reason)} if reason else {}
    try:
        if request["mode"]:
            importlib.import_module("torch._inductor").list_mode_options(request["mode"])
        for setting in request["settings"]:
            _require_setting(setting["name"])
            ast.literal_eval(setting["value"])
    except (AttributeError, ImportError, RuntimeError, SyntaxError, ValueError) as error:
        return {"error": text(error)}
    return {}
