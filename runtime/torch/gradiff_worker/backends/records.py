"""What the worker knows about each backend. No other module compares a backend's name.

The binary has records of its own in program/target/backend.cpp. A new backend needs a record here
only if the worker must register it, or must treat it differently from a third party's backend.
"""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo

from gradiff_worker.backends import passes_only, triton_interpreter


@dataclasses.dataclass(frozen=True)
class Backend:
    name: str
    # Whether `torch.compile` may be given Inductor's `mode` and `options` with this backend.
    takes_inductor_options: bool = False
    # Whether the backend is part of PyTorch. Any other may be the user's own code, which can change
    # a script's variables while it compiles.
    is_pytorchs: bool = True
    # Whether `exporting.compile_by_export` takes the place of `torch.compile`.
    exports: bool = False
    # The function to register with Dynamo under `name`, for a backend that gradiff implements.
    compiler: Callable[..., Any] | None = None
    # Returns whether the backend's dependencies, such as Triton, are installed. It is needed only
    # for a backend that gradiff adds and `torch._dynamo.list_backends` does not list.
    is_offered: Callable[[], bool] = lambda: False


def _compile_with_aot_defaults(graph: Any, inputs: Any, **_options: Any) -> Any:
    """Uses AOTAutograd as most third parties do, but leaves its graphs as they are."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.backends.debugging import boxed_nop

    return aot_autograd(fw_compiler=boxed_nop)(graph, inputs)


INDUCTOR = Backend("inductor", takes_inductor_options=True)
INDUCTOR_PASSES = Backend("inductor_passes", compiler=passes_only.compile_graph)
INDUCTOR_TRITON = Backend(
    "inductor_triton",
    takes_inductor_options=True,
    is_offered=lambda: bool(triton_interpreter.triton_version()),
)
AOT_DEFAULTS = Backend("aot_defaults", compiler=_compile_with_aot_defaults)
EXPORT = Backend("export", exports=True, is_offered=lambda: True)
AOT_INDUCTOR = Backend(
    "aot_inductor", takes_inductor_options=True, exports=True, is_offered=lambda: True
)
# `torch.compile` uses this backend when its caller names none.
TORCH_DEFAULT = INDUCTOR

_RECORDS = {
    backend.name: backend
    for backend in (INDUCTOR, INDUCTOR_PASSES, INDUCTOR_TRITON, AOT_DEFAULTS, EXPORT, AOT_INDUCTOR)
}
# PyTorch's debugging backends vary between releases, so they are known by how their names start.
_PYTORCH_PREFIXES = ("eager", "aot_", "cudagraphs", "inductor")


def backend_named(name: str) -> Backend:
    """Returns the `Backend` of that name. An unknown name gets one with default properties."""
    return _RECORDS.get(name) or Backend(name, is_pytorchs=name.startswith(_PYTORCH_PREFIXES))


def available_backends() -> list[str]:
    """Returns the sorted names that `--backend` may take with this PyTorch."""
    offered = [backend.name for backend in _RECORDS.values() if backend.is_offered()]
    return sorted([*torch._dynamo.list_backends(exclude_tags=()), *offered])


def as_argument(name: str) -> Any:
    """Returns what to give `torch.compile` for the value of `--backend`."""
    return pkgutil.resolve_name(name) if ":" in name else backend_named(name).compiler or name


def register_own_backends() -> None:
    for backend in _RECORDS.values():
        if backend.compiler:
            torch._dynamo.register_backend(backend.compiler, name=backend.name)
