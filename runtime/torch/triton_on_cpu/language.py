"""Turns `triton.jit` functions into Python functions that the interpreter can run."""

import ast
import contextlib
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import triton.language as tl
from torch._inductor.runtime import triton_helpers
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from . import reductions, tape
from .builder import builder, numpy_dtype

# A binding is an object, the name of one of its attributes, and a value for that attribute.
_Binding = tuple[Any, str, Any]
_ABSENT = object()

_semantic = interpreter.TritonSemantic(tape.RecordedBuilder(builder))
_interpreted: weakref.WeakKeyDictionary[Any, Callable[..., Any]] = weakref.WeakKeyDictionary()


def interpreted(function: JITFunction) -> Callable[..., Any]:
    # The cache's key is the plain Python function and not its JITFunction wrapper, because hashing
    # a JITFunction also hashes every function that it calls.
    if function.fn not in _interpreted:
        tree = ast.fix_missing_locations(_Rewriter().visit(function.parse()))
        scope = vars(interpreter) | function.fn.__globals__ | {"interpreter_semantic": _semantic}
        scope |= {helper.__name__: helper for helper in (_logical, _negated, _condition)}
        # Remove the original function from the globals of its rewritten copy. The copy is cached
        # under the original as a weak key, so a reference to the original would keep the entry
        # alive for ever.
        scope.pop(function.fn.__name__, None)
        exec(compile(tree, f"<{function.fn.__name__}>", "exec"), scope)
        _interpreted[function.fn] = scope[function.fn.__name__]
    return _interpreted[function.fn]


class _Rewriter(interpreter.ASTTransformer):
    """Rewrites a kernel so that `and`, `or` and `not` are elementwise, as in Triton's compiler.

    Triton's interpreter leaves these operators to Python, for which every tensor of several
    elements is true.
    """

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.Call:
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(no_parameters, self.visit(value)) for value in node.values]
        return _call("_logical", ast.Constant(isinstance(node.op, ast.And)), *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call("_negated", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = _call("_condition", node.test)
        return node

    visit_IfExp = visit_If


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _negated(value: Any) -> Any:
    return value.__not__() if isinstance(value, tl.tensor) else not value


def _condition(value: Any) -> Any:
    """Returns the Python value that an `if` in a kernel tests.

    Raises if the condition is a tensor of several elements.
    """
    return _value_to_branch_on(value) if isinstance(value, tl.tensor) else value


def _logical(is_and: bool, *operands: Callable[[], Any]) -> Any:
    tensors = []
    for operand in operands:
        value = operand()
        if isinstance(value, tl.tensor):
            tensors.append(value)
        elif bool(value) != is_and:
            return value
    combine = tl.tensor.logical_and if is_and else tl.tensor.logical_or
    return functools.reduce(combine, tensors) if tensors else value


@contextlib.contextmanager
def patched() -> Iterator[None]:
    """Inside this context, `triton.language` computes values instead of generating code."""
    original, replaced = _bindings()
    _bind(replaced)
    try:
        yield
    finally:
        _bind(original)


def _bind(bindings: list[_Binding]) -> None:
    for owner, name, value in bindings:
        if value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)


@functools.cache
def _bindings() -> tuple[list[_Binding], list[_Binding]]:
    """Returns the attributes that the interpreter patches, with original and with patched values.

    The two lists are computed once. Triton would work out its patches again for every launch, which
    takes longer than running most kernels.
    """
    classes = [value for value in vars(tl.core).values() if isinstance(value, type)]
    modules = [tl, tl.core, tl.math, interpreter, libdevice, triton_helpers]
    owners = dict.fromkeys([*modules, JITFunction, *classes])
    before = [(owner, dict(vars(owner))) for owner in owners]
    _patch()
    changes = [
        (owner, name, old.get(name, _ABSENT), new)
        for owner, old in before
        for name, new in vars(owner).items()
        if new is not old.get(name, _ABSENT)
    ]
    original = [(owner, name, old) for owner, name, old, _ in changes]
    _bind(original)
    return original, [(owner, name, new) for owner, name, _, new in changes]


def _patch() -> None:
    interpreter._get_np_dtype = numpy_dtype
    interpreter.interpreter_builder = _semantic.builder
    interpreter.interpreter_semantic = _semantic
    # Triton's `_patch_lang` takes a function, and patches the language modules that it finds in
    # that function's globals. Pass it a stand-in whose globals are `tl` and `tl.core`.
    interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    # Use the declarations of CUDA's libdevice (NVIDIA's math library), so that each math function
    # accepts exactly the argument types that it accepts on a GPU.
    for name, function in inspect.getmembers(cuda_libdevice, tl.core.is_builtin):
        setattr(libdevice, name, functools.partial(function, _semantic=_semantic))
    for name, function in inspect.getmembers(triton_helpers, tl.core.is_builtin):
        setattr(triton_helpers, name, functools.partial(_call_builtin, function))
    JITFunction.__call__ = lambda self, *args, **kwargs: interpreted(self)(*args, **kwargs)
    tl.reduce = tl.core.reduce = reductions.reduce
    tl.associative_scan = tl.core.associative_scan = reductions.scan
    tl.tensor.__index__ = lambda self: int(_value_to_branch_on(self))
    # A tensor of several elements always counts as true, because Triton's own code writes `if
    # mask:` to ask whether a mask was given.
    tl.tensor.__bool__ = lambda self: self.handle.data.size > 1 or bool(_value_to_branch_on(self))


def _call_builtin(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls one of Inductor's Triton builtins, which expect constants wrapped in `tl.constexpr`."""
    wrapped = (a if isinstance(a, tl.tensor) else tl.constexpr(a) for a in arguments)
    return function(*wrapped, _semantic=_semantic)


def _value_to_branch_on(tensor: tl.tensor) -> Any:
    tape.note_branch_on(tensor.handle)
    return tensor.handle.data.item()
