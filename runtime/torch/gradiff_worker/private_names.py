"""Lists the private PyTorch names that a worker reads or replaces, for `gradiff doctor` to check.

Any nightly build may drop such a name, and patching a name that PyTorch no longer uses raises no
error.
"""

import inspect
import pkgutil

import torch

from gradiff_worker.backends.records import INDUCTOR_TRITON
from gradiff_worker.wire import Message

_NAMES = {
    "watching compiles": """
        torch._dynamo.compiled_autograd._enable
        torch._dynamo.config.disable
        torch._dynamo.convert_frame._compile
        torch._dynamo.eval_frame.OptimizedModule
        torch._dynamo.eval_frame._stance.stance
        torch._dynamo.eval_frame.skip_code
        torch._dynamo.list_backends
        torch._dynamo.output_graph.OutputGraph.call_user_compiler
        torch._dynamo.reset
        torch._dynamo.symbolic_convert._import_module.cache_clear
        torch._dynamo.utils.counters
        torch._inductor.config._config
        torch._inductor.config.compile_threads
        torch._inductor.config.decide_compile_threads
        torch._inductor.config.fallback_random
    """,
    "checking opaque ops": """
        torch._ops.OpOverload
        torch._ops.OpOverloadPacket
    """,
    "custom ops and backends": """
        torch._C._dispatch_get_all_op_names
        torch._C._is_alias_of
        torch._C._jit_resolve_packet
        torch._dynamo.backends.common.aot_autograd
        torch._dynamo.backends.debugging.boxed_nop
        torch._library.custom_ops.OPDEFS.get
        torch._subclasses.fake_tensor.FakeTensorMode
        torch.ops.aten.add._qualified_op_name
        torch.utils._pytree.tree_leaves
        torch.utils._pytree.tree_map_only
    """,
    "exporting": """
        torch._inductor.aoti_compile_and_package
        torch._inductor.aoti_load_package
        torch._inductor.list_mode_options
        torch._subclasses.fake_tensor.DataDependentOutputException
        torch._subclasses.fake_tensor.DynamicOutputShapeException
        torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode
        torch.utils._pytree.tree_flatten
    """,
    "replaying calls": """
        torch.Tensor._is_view
        torch._C._are_functorch_transforms_active
        torch._C._autograd._unsafe_set_version_counter
        torch._dynamo.lookup_backend
        torch._inductor.async_compile.AsyncCompile.pool.cache_clear
        torch._library.simple_registry.singleton.find
        torch.autograd._get_sequence_nr
        torch.multiprocessing.reductions.StorageWeakRef
        torch.nn.Module._call_impl
        torch.nn.attention._cur_sdpa_kernel_backends
    """,
    "watching backward": """
        torch._C.DisableTorchFunction
        torch.autograd._engine_run_backward
    """,
    "reading results": """
        torch.Tensor._is_zerotensor
        torch.Tensor._version
        torch._C._functorch.get_unwrapped
        torch._C._functorch.is_batchedtensor
        torch._C._functorch.is_functorch_wrapped_tensor
        torch._C._functorch.maybe_get_bdim
        torch._C._has_storage
        torch._dynamo.exc.FailOnRecompileLimitHit
        torch._dynamo.exc.TorchRuntimeError
        torch._dynamo.exc.Unsupported
        torch._dynamo.exc.UserError
        torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack
        torch._is_functional_tensor
        torch.autograd.forward_ad._current_level
    """,
    "noticing leaked state": """
        torch._C._autograd._saved_tensors_hooks_is_enabled
        torch._C._dispatch_tls_local_exclude_set
        torch._C._dispatch_tls_local_include_set
        torch._C._len_torch_dispatch_stack
        torch._C._len_torch_function_stack
        torch._dynamo.compiled_autograd.compiled_autograd_enabled
    """,
    "float64 runs": """
        torch._C.DispatchKey.CompositeExplicitAutograd
        torch._C.DispatchKey.CompositeImplicitAutograd
        torch._C._TorchDispatchModeKey.__members__.values
        torch._C.DispatchKey.Conjugate
        torch._C.DispatchKey.Negative
        torch.ops.aten._efficientzerotensor.default
        torch._C._SetExcludeDispatchKeyGuard
        torch._C._current_graph_task_id
        torch._C._dispatch_has_kernel
        torch._C._dispatch_has_kernel_for_dispatch_key
        torch._C._get_dispatch_mode
        torch._foreach_addcdiv_
        torch._ops.HigherOrderOperator
        torch.ops.aten._unsafe_view.default
        torch.ops.aten.add.Tensor._op_dk
        torch.ops.aten.add.Tensor._schema
        torch.ops.higher_order.cond.py_kernels
        torch.optim.adam:_get_value
        torch.utils._python_dispatch.TorchDispatchMode.ignore_compile_internals
        torch.utils._python_dispatch.is_traceable_wrapper_subclass
    """,
    "quicker compiles": """
        torch._dynamo.config.run_gc_after_compile
        torch._dynamo.guards.profile_guard_manager
    """,
    "testing the C++ compiler, and keeping its headers": """
        torch._inductor.codecache.CppCodeCache
        torch._inductor.codecache._HEADER_DIR
        torch._inductor.codecache._HEADER_LOCK_DIR
        torch._inductor.cpp_builder.cpp_compiler_search
        torch._inductor.cpu_vec_isa.VecISA.check_build
        torch._inductor.cpu_vec_isa._get_isa_dry_compile_fingerprint
    """,
    "the quick build of kernels": """
        torch._inductor.async_compile.AsyncCompile.cpp_pybinding
        torch._inductor.codecache.CppPythonBindingsCodeCache.load_pybinding
        torch._inductor.config.cpp.cxx
        torch._inductor.config.max_autotune_gemm_backends
        torch._inductor.cpp_builder.CppTorchDeviceOptions.get_passthrough_args
        torch._inductor.cpp_builder.is_clang
    """,
    "reading Inductor's patterns": """
        torch._inductor.fx_passes.freezing_patterns.binary_folding_pass
        torch._inductor.fx_passes.freezing_patterns.pass_patterns
        torch._inductor.fx_passes.group_batch_fusion.POST_GRAD_FUSIONS
        torch._inductor.fx_passes.group_batch_fusion.PRE_GRAD_FUSIONS
        torch._inductor.fx_passes.split_cat.POST_GRAD_PATTERNS
        torch._inductor.fx_passes.split_cat.PRE_GRAD_PATTERNS
        torch._inductor.pattern_matcher.PatternMatcherPass
        torch._inductor.pattern_matcher._known_precompiled_patterns
    """,
    "Inductor's passes alone": """
        torch._C._DisableAutocast
        torch._dynamo.register_backend
        torch._functorch._aot_autograd.utils.make_boxed_func
        torch._functorch.config.enable_autograd_cache
        torch._functorch.config.patch
        torch._inductor.compile_fx._recursive_post_grad_passes
        torch._inductor.compile_fx.compile_fx
        torch._inductor.compile_fx.fake_tensor_prop
        torch._inductor.compile_fx.view_to_reshape
        torch._inductor.pattern_matcher.LoweringPatternEntry.apply
        torch._inductor.virtualized.V.set_fake_mode
        torch.utils._python_dispatch._disable_current_modes
    """,
    "blame and logs": """
        torch._inductor.compiler_bisector.CompilerBisector.disable_subsystem
        torch._inductor.cpu_vec_isa.pick_vec_isa
        torch._inductor.pattern_matcher.GraphPatternEntry.apply
        torch._inductor.pattern_matcher.ReplacementPatternEntry.apply
        torch.fx.passes.graph_transform_observer.GraphTransformObserver.apply_gm_pass
        torch.fx.passes.graph_transform_observer.GraphTransformObserver.apply_graph_pass
        torch._logging.set_logs
    """,
}

_INTERPRETER_NAMES = """
    torch._inductor.runtime.coordinate_descent_tuner.CoordescTuner.get_neighbour_values
    torch._inductor.runtime.coordinate_descent_tuner.CoordescTuner.tunable_fields
    torch._inductor.runtime.triton_helpers.x_grid_barrier
    torch._inductor.runtime.triton_heuristics.CachingAutotuner._interpret_args_grid
    torch._inductor.runtime.triton_heuristics.CachingAutotuner.precompile
    torch._inductor.runtime.triton_heuristics.CachingAutotuner.run
"""

# gradiff's patches of these private functions have no effect unless PyTorch still uses them. To
# check that, each name maps to a PyTorch module and a string that its source must contain.
_USES = {
    "torch._dynamo.convert_frame._compile": ("torch._dynamo.convert_frame", "hit config."),
    "torch._dynamo.guards.profile_guard_manager": (
        "torch._dynamo.guards",
        "= profile_guard_manager(",
    ),
    "torch._dynamo.output_graph.OutputGraph.call_user_compiler": (
        "torch._dynamo.output_graph",
        "self.call_user_compiler(",
    ),
    "torch.autograd._engine_run_backward": ("torch.autograd", "_engine_run_backward("),
}


def check() -> list[Message]:
    rows = [
        _row(name, purpose, _is_present(name))
        for purpose, names in _NAMES.items()
        for name in names.split()
    ]
    if torch.version.cuda:
        name = "torch._C._has_Standard_Deleter"
        rows.append(_row(name, "CUDA graphs", _is_present(name)))
    if INDUCTOR_TRITON.is_offered():
        rows += _check_interpreter()
    return rows


def _check_interpreter() -> list[Message]:
    purpose = INDUCTOR_TRITON.name
    rows = [_row(name, purpose, _is_present(name)) for name in _INTERPRETER_NAMES.split()]
    try:
        from triton_on_cpu import h100
    except (AttributeError, ImportError) as error:
        return [*rows, _row(f"what triton_on_cpu imports ({error})", purpose, False)]
    rows += [_row(name, purpose, _is_present(name)) for name in h100.REPLACEMENTS]
    for name in h100.HEURISTICS:
        is_present = h100.heuristic(name) is not None
        # gradiff patches these functions of Inductor so that it decides as it would for an H100.
        # One that is missing is reported only from PyTorch `LISTED_FOR` on, as older ones may
        # predate it.
        if is_present or torch.__version__ >= h100.LISTED_FOR:
            rows.append(_row(f"torch._inductor.{name}", "deciding as for an H100", is_present))
    return rows


def _row(name: str, purpose: str, is_present: bool) -> Message:
    return {"name": name, "needed_for": purpose, "present": is_present}


def _is_present(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
        module, text = _USES.get(name, ("", ""))
        return not module or text in inspect.getsource(pkgutil.resolve_name(module))
    except (AttributeError, ImportError):
        return False
