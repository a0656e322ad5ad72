"""Takes a backend that the user wrote out of their code, so that a repro can carry it."""

import argparse
import ast
import contextlib
import functools
import inspect
import re
import symtable
import sys
import textwrap
from typing import Any

import torch

from gradiff_worker.scripts import user_code


class _CannotExtract(Exception):
    pass


def extract(backend: Any) -> str:
    """Returns a module that defines the user's own backend as `backend`, or else "".

    The module has the functions and classes that the backend uses, and the present values of its
    other variables. So it does not depend on the script's command line.
    """
    if isinstance(backend, str):
        backend = torch._dynamo.lookup_backend(backend)
        if not _homes_of(backend):
            return ""
    if backend is None:
        return ""
    # Each pass learns which options the source reads, and the next one writes those.
    source, names = "", None
    try:
        while names != (names := set(re.findall(r"\.(\w+)", source))):
            writer = _SourceWriter(names)
            last = f"backend = {writer.expression(backend)}"
            source = "\n".join([*writer.statements, last])
    except (_CannotExtract, OSError):
        return ""
    return source


class _SourceWriter:
    def __init__(self, options: set[str]) -> None:
        """Of a parsed command line, which may hold secrets, only `options` are written."""
        self._options = options
        self.statements: list[str] = []
        self._values: dict[str, Any] = {}

    def expression(self, value: Any) -> str:
        """Returns Python that makes the value, and adds the statements which that needs."""
        if value is None or type(value) in (bool, int, float, str, bytes):
            return ast.unparse(ast.Constant(value))
        if type(value) in (tuple, list, set):
            return f"{type(value).__name__}([{', '.join(map(self.expression, value))}])"
        if type(value) is dict:
            return f"dict({self.expression(list(value.items()))})"
        if isinstance(value, argparse.Namespace):
            used = {name: each for name, each in vars(value).items() if name in self._options}
            return f"{self.expression(type(value))}(**{self.expression(used)})"
        if isinstance(value, functools.partial):
            parts = map(self.expression, (type(value), value.func, value.args, value.keywords))
            return "{}({}, *{}, **{})".format(*parts)
        if name := _name_in_library(value):
            self._add(f"import {name[0]}")
            return ".".join(filter(None, name))
        if _has_definition(value):
            return self._define(value.__name__, value)
        return self._copy_assignment(value)

    def _add(self, statement: str) -> None:
        if statement not in self.statements:
            self.statements.append(statement)

    def _define(self, name: str, value: Any) -> str:
        if name in self._values:
            # Two closures may give one name different values, and a module cannot.
            if self._values[name] is not value:
                raise _CannotExtract
            return name
        self._values[name] = value
        if _has_definition(value) and value.__name__ == name:
            scope = dict(vars(sys.modules[value.__module__]))
            if inspect.isfunction(value):
                scope |= inspect.getclosurevars(value).nonlocals
            self._add_with_globals(textwrap.dedent(inspect.getsource(value)), scope)
        elif (expression := self.expression(value)) != name:
            self._add(f"{name} = {expression}")
        return name

    def _copy_assignment(self, value: Any) -> str:
        """Copies the top-level statement that made an object such as `aot_autograd(...)`."""
        for module, name in _homes_of(value):
            for statement in ast.parse(inspect.getsource(module)).body:
                if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == name:
                    self._values[name] = value
                    self._add_with_globals(ast.unparse(statement), vars(module))
                    return name
        raise _CannotExtract

    def _add_with_globals(self, source: str, scope: dict[str, Any]) -> None:
        for name in sorted(_globals_read_in(symtable.symtable(source, "<backend>", "exec"))):
            if name in scope:
                self._define(name, scope[name])
        self._add(ast.unparse(ast.parse(source)))


def _homes_of(value: Any) -> list[tuple[Any, str]]:
    """Lists the user's modules that have the value as a global, each with the global's name."""
    modules = user_code.modules().values()
    return [(m, name) for m in modules for name, each in vars(m).items() if each is value]


def _has_definition(value: Any) -> bool:
    is_named = (
        inspect.isfunction(value) or inspect.isclass(value)
    ) and value.__name__ != "<lambda>"
    return is_named and user_code.is_users(value.__module__)


def _name_in_library(value: Any) -> tuple[str, str] | None:
    """Returns the module to import for a library's object, and the object's name within it."""
    if inspect.ismodule(value):
        return None if user_code.is_users(value.__name__) else (value.__name__, "")
    if isinstance(value, torch.dtype):
        return "torch", str(value).removeprefix("torch.")
    if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return "torch", f"ops.{value}"
    with contextlib.suppress(TypeError):  # The value may be unhashable.
        if name := torch.overrides.resolve_name(value):
            return "torch", name.removeprefix("torch.")
    module, name = str(getattr(value, "__module__", "")), str(getattr(value, "__name__", ""))
    is_there = getattr(sys.modules.get(module), name, None) is value
    return (module, name) if is_there and not user_code.is_users(module) else None


def _globals_read_in(table: symtable.SymbolTable) -> set[str]:
    own = {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return own.union(*map(_globals_read_in, table.get_children()))
