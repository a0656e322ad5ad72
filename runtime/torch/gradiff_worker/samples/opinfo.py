"""Turns the entries of PyTorch's OpInfo database into samples that programs can call."""

import contextlib
import itertools
import pkgutil
import random
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from gradiff_worker.programs.opaque_ops import require_op
from gradiff_worker.samples import encoding
from gradiff_worker.samples.probing import Probe, is_inexact, listed
from gradiff_worker.samples.template import Template
from gradiff_worker.wire import Message, Wire, text

# How many samples are read from an entry of the database, and how many of them are kept.
_SAMPLES_READ = 150
_SAMPLES_KEPT = 10
_ERROR_INPUTS_KEPT = 8
# An entry's samples are read in the first of these dtypes that it supports.
_DTYPES = (torch.float32, torch.int64, torch.complex64)
# These ops accept any values, but are defined only for some: sorted boundaries, equal values for a
# repeated index, or indices that nothing checks. No experiment can show that, so their samples keep
# their values.
_NEEDS_ITS_VALUES = ("searchsorted", "bucketize", "max_unpool", "histogram", "_unsafe_")
# These ops leave some of their result uninitialized. Torch 2.11 does not yet mark such entries.
_LEAVES_MEMORY_UNSET = ("empty", "_efficient_attention_forward", "_flash_attention_forward")


def send_ops(wire: Wire, request: Message) -> Message:
    """Sends each op from number "first" on. It names an op before it runs the op's samples."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except Exception as error:
        return {"error": text(f"importing it fails with {type(error).__name__}: {error}")}
    # An op has several entries if the database divides its samples, as for each mode of `pad`.
    entries: dict[str, list[Any]] = {}
    for info in op_db:
        entries.setdefault(info.name, []).append(info)
    for name in sorted(entries)[request["first"] :]:
        wire.send({"type": "progress", "starts": _callable_for(name)})
        try:
            op = _describe(entries[name], request["device"])
        except Exception as error:
            # A worker that died of this would be started anew for each of some 600 ops.
            op = {"name": _callable_for(name), "limitation": text(error, 200).partition("\n")[0]}
        wire.send({"type": "op", "op": op})
    return {}


def _callable_for(name: str) -> str:
    """Returns the qualified name of the function that an entry's name stands for."""
    if name.startswith("torch."):
        return name
    aten = f"torch.ops.aten.{name}"
    for each in [aten] if name.startswith("_") else [f"torch.{name}", f"torch.Tensor.{name}", aten]:
        with contextlib.suppress(AttributeError, ImportError, ValueError):
            if callable(pkgutil.resolve_name(each)):
                return each
    return f"torch.{name}"


def _describe(infos: list[Any], device: str) -> Message:
    name = _callable_for(infos[0].name)
    is_structure_only = any(map(_has_arbitrary_results, infos))
    samples: list[Message] = []
    limitation = f"it has no samples that run on {device}"
    for info in infos:
        dtype = next((each for each in _DTYPES if info.supports_dtype(each, device)), None)
        wanted = len(samples) + max(_SAMPLES_KEPT // len(infos), 4)
        for sample in _samples_of(info, device, dtype) if dtype else []:
            if len(samples) == wanted:
                break
            try:
                template = _template_for(info, name, sample, device)
                samples.append(_probe(info, template, dtype, is_structure_only))
            except Exception as error:
                limitation = text(error, 200).partition("\n")[0]
    samples = [sample for sample in samples if sample["variants"]]
    if not samples:
        return {"name": name, "limitation": limitation}
    # On a GPU a bad index is a device assertion, which the process does not survive.
    rejected = _error_inputs(infos, name, samples[0]) if device == "cpu" else iter(())
    return {
        "name": name,
        "samples": samples,
        "rejected": list(itertools.islice(rejected, _ERROR_INPUTS_KEPT)),
        "is_structure_only": is_structure_only,
    }


def _has_arbitrary_results(info: Any) -> bool:
    is_marked: bool = getattr(info, "has_nondeterministic_output", False)
    return is_marked or any(part in info.name for part in _LEAVES_MEMORY_UNSET)


def _samples_of(info: Any, device: str, dtype: torch.dtype) -> list[Any]:
    """Returns an entry's samples in a fixed random order.

    All but two of the samples with an empty or scalar input go to the end, since they test little.
    """
    samples: list[Any] = []
    with contextlib.suppress(Exception):
        samples.extend(itertools.islice(info.sample_inputs(device, dtype), _SAMPLES_READ))
    random.Random(0).shuffle(samples)
    tiny = [s for s in samples if isinstance(s.input, torch.Tensor) and s.input.numel() <= 1]
    postponed = set(map(id, tiny[2:]))
    return sorted(samples, key=lambda sample: id(sample) in postponed)


class _CallRecorder(torch.overrides.TorchFunctionMode):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name.rpartition(".")[2]
        self.call: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    def __torch_function__(
        self, function: Any, _types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") == self._name:
            self.call = (args, kwargs or {})
        return function(*args, **(kwargs or {}))


def _template_for(info: Any, name: str, sample: Any, device: str) -> Template:
    call = ((sample.input, *sample.args), sample.kwargs)
    try:
        function = pkgutil.resolve_name(name)
    except AttributeError:
        function = None
    if not callable(function):
        raise encoding.InexpressibleError("it is an operator, a property or a helper of the tests")
    require_op(name)
    if info.op is not function:
        # Some entries wrap their op in a function that reorders the arguments, so the wrapper is
        # run to see what it passes on.
        with _CallRecorder(name) as recorder, contextlib.suppress(Exception):
            info.op(*call[0], **call[1])
        call = recorder.call or call
    return Template(name, *call, device)


def _probe(info: Any, template: Template, dtype: Any, is_structure_only: bool) -> Message:
    torch.default_generator.manual_seed(0)
    is_elementwise = type(info).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo")
    keeps_values = any(part in info.name for part in _NEEDS_ITS_VALUES)
    return Probe(template, dtype, is_elementwise).describe(info, keeps_values, is_structure_only)


def _error_inputs(infos: list[Any], name: str, valid: Message) -> Iterator[Message]:
    """Yields calls that eager refuses, with as many results as the `valid` sample has."""
    for info in infos:
        errors: list[Any] = []
        with contextlib.suppress(Exception):
            errors.extend(itertools.islice(info.error_inputs("cpu"), _SAMPLES_READ))
        random.Random(0).shuffle(errors)
        for error in errors:
            with contextlib.suppress(Exception):
                template = _template_for(info, name, error.sample_input, "cpu")
                if _is_refused(template):
                    yield _describe_refused(template, valid)


def _is_refused(template: Template) -> bool:
    """Whether the op itself refuses the call, as opposed to Python's binding of the arguments."""
    try:
        template.run([tensor.clone() for tensor in template.operands])
    except Exception as error:
        return isinstance(error, RuntimeError | IndexError | ValueError)
    return False


def _describe_refused(template: Template, valid: Message) -> Message:
    results = [result and {"shape": []} for result in valid["results"]]
    operands = [
        encoding.type_of(tensor) | ({} if is_inexact(tensor) else {"values": listed(tensor)})
        for tensor in template.operands
    ]
    return {
        "arguments": template.arguments,
        "operands": {str(index): operand for index, operand in enumerate(operands)},
        "results": results,
        "returns_sequence": valid["returns_sequence"],
        "variants": [["float32", "", ["float32" for result in results if result], False]],
    }
