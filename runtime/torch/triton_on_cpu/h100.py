"""Makes Inductor take the same decisions for CPU tensors as it would for an H100.

Only heuristics change: how to fuse, split, tile and pad. Where Inductor imitates the arithmetic of
a device's eager kernels, it still imitates the CPU's, because the CPU's results are the reference.
"""

import contextlib
import functools
import inspect
import pkgutil
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch._inductor.config
from torch._inductor import scheduler
from torch._inductor.codegen.wrapper import PythonWrapperCodegen
from torch._inductor.runtime.hints import DeviceProperties

from .errors import Unsupported

_H100 = DeviceProperties(
    type="cuda",
    index=0,
    multi_processor_count=132,
    cc=90,
    major=9,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    warp_size=32,
)

_SETTINGS = {
    "cpu_backend": "triton",
    # Matmuls and convolutions call ATen's kernels and not Inductor's Triton templates, because
    # Inductor chooses among templates by timing them on a GPU.
    "max_autotune_gemm_backends": "ATEN",
    "max_autotune_conv_backends": "ATEN",
    "autotune_local_cache": False,
    # The graph cache is off, because its keys are slow to compute and ignore this module's patches.
    # AOTAutograd's cache depends on the graph cache, and so is off too.
    "fx_graph_cache": False,
    # Compile subprocesses would lack these patches, and would compile the kernels for a real GPU.
    "compile_threads": 1,
}


def _cpu_is_gpu(device_type: str) -> bool:
    return device_type == "cpu"


def _nothing_is_gpu(_device_type: str) -> bool:
    return False


def _without_gpu(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with mock.patch.object(scheduler, "is_gpu", _nothing_is_gpu):
            return method(*args, **kwargs)

    return call


def _with_last_line(plan_memory: Callable[[Any], None]) -> Callable[[Any], None]:
    def call(wrapper: Any) -> None:
        wrapper.writeline("")
        plan_memory(wrapper)

    return call


def _refusing(reason: str) -> Callable[..., None]:
    def call(*_args: Any, **_kwargs: Any) -> None:
        raise Unsupported(reason)

    return call


REPLACEMENTS: dict[str, Any] = {
    "torch._inductor.codegen.cpp_wrapper_cpu.CppWrapperCpu.__init__": _refusing(
        "a C++ wrapper can launch only compiled Triton kernels"
    ),
    "torch._inductor.codegen.cpp_template.CppTemplate.__init__": _refusing(
        "Inductor would use a C++ template, where a GPU gets a Triton template"
    ),
    "torch._inductor.runtime.hints.DeviceProperties.create": lambda _device: _H100,
    "torch.cuda.get_device_capability": lambda _device=None: (9, 0),
    "torch._inductor.codegen.triton.has_triton_stable_tma_api": lambda: True,
    "torch._inductor.compile_fx.is_gpu": _cpu_is_gpu,
    "torch._inductor.decomposition.is_gpu": _cpu_is_gpu,
    "torch._inductor.fx_passes.post_grad.is_gpu": _cpu_is_gpu,
    "torch._inductor.ir.is_gpu": _cpu_is_gpu,
    "torch._inductor.lowering.is_gpu": _cpu_is_gpu,
    "torch._inductor.scheduler.is_gpu": _cpu_is_gpu,
    # Inductor's scheduler is patched to treat the CPU as a GPU. `create_backend` and
    # `should_partition` are exempt, because they would set up a real device and CUDA graphs.
    "torch._inductor.scheduler.Scheduler.create_backend": _without_gpu(
        scheduler.Scheduler.create_backend
    ),
    "torch._inductor.scheduler.Scheduler.should_partition": _without_gpu(
        scheduler.Scheduler.should_partition
    ),
    # Inductor's memory planning expects the generated wrapper code to end with the line that exits
    # the GPU's device context. Code for the CPU has no such line, so an empty one is added.
    "torch._inductor.codegen.wrapper.PythonWrapperCodegen.memory_plan_reuse": _with_last_line(
        PythonWrapperCodegen.memory_plan_reuse
    ),
    # Inductor passes a zero-dim CPU tensor to a GPU kernel by value. Here CPU tensors stand in for
    # GPU tensors, so a zero-dim one must be passed by pointer like every other tensor.
    "torch._inductor.graph.GraphLowering.is_unspec_arg": lambda _graph, _name: False,
    # Hide oneDNN (MKLDNN), the CPU's convolution library. If Inductor saw it, it would give every
    # convolution the channels-last layout.
    "torch._inductor.graph.SUPPORTED_MKLDNN_DEVICES": (),
    # Inductor's C++ templates for matrix products are only for tensors that really are on a CPU.
    "torch._inductor.utils._use_template_for_cpu": lambda _layout: False,
    # Only a GPU can time a kernel, so Inductor is told that each candidate takes a millisecond.
    "torch._inductor.codegen.triton.TritonScheduling.benchmark_codegened_module": (
        lambda *_args, **_kwargs: (1.0, "")
    ),
    # The probe of the CPU's vector instructions is skipped, as it takes seconds and a C++ compiler.
    "torch._inductor.cpu_vec_isa.valid_vec_isa_list": list,
    # `set_driver_to_cpu` and `triton_hash_with_backend` are stubbed out, because they would ask
    # Triton for a GPU driver, and there is none.
    "torch._inductor.runtime.triton_helpers.set_driver_to_cpu": lambda: None,
    "torch.utils._triton.triton_hash_with_backend": lambda: "interpreter",
}

# HEURISTICS names functions in `torch._inductor` that compare a device's type with "cpu" or "cuda".
# `install` swaps those two strings in their code, so that CPU tensors take the GPU's branch.
# LISTED_FOR is the PyTorch version that the list was written for. Older ones lack some functions.
LISTED_FOR = (2, 16)
HEURISTICS = (
    "choices.InductorChoices.should_use_cooperative_reduction",
    "choices.InductorChoices.use_native_matmul",
    "codegen.triton.TMACompatibilityChecker._are_block_parameters_compatible",
    "codegen.triton.TMACompatibilityChecker._guard_forced_alignment",
    "codegen.triton.TMACompatibilityChecker.can_use_32bit_indexing",
    "codegen.triton.TMACompatibilityChecker.can_use_tma",
    "codegen.triton.TritonKernel._check_buffer_alignment",
    "codegen.triton.TritonKernel._reduction_invariant_indexing_shape",
    "codegen.triton.TritonKernel.load",
    "codegen.triton.TritonKernel.reduction",
    "codegen.triton.TritonKernel.use_scalar_accumulators",
    "codegen.triton.TritonOverrides._can_use_4x_random",
    "decomposition.bmm",
    "decomposition.mm",
    "decomposition.topk_small_k",
    "fx_passes.post_grad.prepare_softmax_extra_check",
    "ir.is_cpu",
    "kernel.conv.convolution",
    "lowering._pad_as_cat",
    "lowering.cat",
    "lowering.use_two_step_variance",
    "scheduler.BaseSchedulerNode.is_cpu",
    "scheduler.ForeachKernelSchedulerNode._filter_nodes_for_combo_kernel_grouping",
    "scheduler._is_gpu_triton_backend",
)
# Functions in which older PyTorch releases choose between CPU and GPU heuristics. `install` swaps
# "cpu" and "cuda" in their code, as it does for the functions in HEURISTICS.
_EARLIER_HEURISTICS = (
    "kernel.mm_common.use_native_matmul",
    "scheduler.ForeachKernelSchedulerNode._default_group_nodes_for_combo_kernels",
    "scheduler.MixOrderReduction.can_fuse",
)


def install(patches: contextlib.ExitStack) -> None:
    # Looking up the heuristic functions imports their modules, so do it before any patch is active.
    # A module first imported under the patches would keep the patched names even after `disable()`.
    functions = [*filter(None, map(heuristic, HEURISTICS + _EARLIER_HEURISTICS))]
    patches.enter_context(torch._inductor.config.patch(_SETTINGS))
    for name, replacement in REPLACEMENTS.items():
        patches.enter_context(mock.patch(name, replacement))
    for function in functions:
        patches.callback(setattr, function, "__code__", function.__code__)
        function.__code__ = _with_devices_exchanged(function.__code__)


@functools.cache
def heuristic(name: str) -> types.FunctionType | None:
    """Returns the function `torch._inductor.<name>`, so that its device checks can be swapped.

    Returns None if this PyTorch lacks the function, or its code mentions neither "cpu" nor "cuda".
    """
    try:
        found = pkgutil.resolve_name(f"torch._inductor.{name}")
    except (AttributeError, ImportError):
        return None
    if isinstance(found, functools.cached_property):
        found = found.func
    function = inspect.unwrap(found.__func__ if inspect.ismethod(found) else found)
    return function if _with_devices_exchanged(function.__code__) != function.__code__ else None


@functools.cache
def _with_devices_exchanged(code: types.CodeType) -> types.CodeType:
    return code.replace(co_consts=_exchanged(code.co_consts))


def _exchanged(constant: Any) -> Any:
    if isinstance(constant, types.CodeType):
        return _with_devices_exchanged(constant)
    if isinstance(constant, tuple | frozenset):
        return type(constant)(map(_exchanged, constant))
    if isinstance(constant, str):
        return {"cpu": "cuda", "cuda": "cpu"}.get(constant, constant)
    return constant
