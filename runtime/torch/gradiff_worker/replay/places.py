"""Says where in the user's model a graph's node comes from: its module, file and line."""

import dataclasses
import inspect
import os
import re
import sys
import traceback
import types
from typing import Any

import torch

from gradiff_worker.scripts.steps.reachable import unwrapped
from gradiff_worker.scripts.steps.variables import Variables
from gradiff_worker.wire import Message, text

_FRAME = re.compile(r'^\s*File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
# The steps of a path such as `getattr(L['self'].blocks, '0').mlp`: quoted keys, and bare words.
_PATH_STEP = re.compile(r"'([^']*)'|(\w+)")
_PYTORCH = os.path.dirname(torch.__file__) + os.sep


class ModuleNames:
    """Names each module as `named_modules()` of the compiled model does.

    If a function was compiled, a module is named within the largest model that the function uses.
    """

    def __init__(self, model: Any, objects: list[Any], variables: Variables) -> None:
        modules = [unwrapped(each) for each in objects if issubclass(type(each), torch.nn.Module)]
        modules.sort(key=lambda module: -len(list(module.modules())))
        if isinstance(root := unwrapped(model), torch.nn.Module):
            modules.insert(0, root)
        variable_names = {
            id(unwrapped(value)): name
            for name, value in reversed(variables)
            # gradiff itself lists a compiled model under the name of its class.
            if name.isidentifier() and name != type(unwrapped(value)).__name__
        }
        # Maps a module's id to the module, its name, and the user's variable for its model.
        self._entries: dict[int, tuple[torch.nn.Module, str, str]] = {}
        for outer in modules:
            if id(outer) not in self._entries:
                owner = variable_names.get(id(outer), "")
                for name, module in outer.named_modules():
                    self._entries.setdefault(id(module), (module, name, owner))

    def name_of(self, module: torch.nn.Module) -> str | None:
        return self._entries[id(module)][1] if id(module) in self._entries else None

    def owner_of(self, module: torch.nn.Module) -> str:
        return self._entries[id(module)][2]

    def module_with_id(self, identity: int) -> torch.nn.Module:
        return self._entries[identity][0]


@dataclasses.dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str


@dataclasses.dataclass
class Place:
    op: str
    # Both lists go from the outermost to the innermost.
    modules: list[torch.nn.Module]
    frames: list[Frame]

    def describe(self, names: ModuleNames) -> Message:
        # A line inside PyTorch, such as that of `nn.Linear.forward`, is the last resort.
        outside = [frame for frame in self.frames if not frame.file.startswith(_PYTORCH)]
        frame = (outside or self.frames or [Frame("", 0, "")])[-1]
        named = [(each, names.name_of(each)) for each in self.modules]
        module, name = next((pair for pair in reversed(named) if pair[1] is not None), (None, None))
        return {
            "module": None if name is None else text(name),
            "module_type": "" if module is None else type(module).__name__,
            "op": text(self.op),
            "file": text(frame.file),
            "line": frame.line,
            "function": text(frame.function),
        }


def place_of_callable(model: Any) -> Place:
    """Returns where a function, or a module's `forward`, is defined."""
    module = unwrapped(model)
    is_module = isinstance(module, torch.nn.Module)
    code = getattr(inspect.unwrap(module.forward if is_module else model), "__code__", None)
    frames = [Frame(code.co_filename, code.co_firstlineno, code.co_name)] if code else []
    return Place("", [module] if is_module else [], frames)


class RunningFrame:
    """The frame whose graph is about to run, with the modules whose calls have led to it.

    A graph's nodes name their modules by paths from the frame's variables. One graph can serve
    several modules of a class, so those paths are resolved anew for each run.
    """

    def __init__(self, code: types.CodeType) -> None:
        stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        own = next((f for f in stack if _is_compiled_from(f.f_code, code)), None)
        self._scopes = {"L": dict(own.f_locals), "G": own.f_globals} if own else {}
        callers = [frame.f_locals.get("self") for frame in reversed(stack)]
        self._callers = [unwrapped(each) for each in callers if isinstance(each, torch.nn.Module)]
        self._modules: dict[str, Any] = {}

    def place_of(self, node: torch.fx.Node) -> Place:
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        found = [*self._callers, *map(self._resolve, paths)]
        modules = {id(each): each for each in found if isinstance(each, torch.nn.Module)}
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        return Place(
            _op_name(node),
            list(modules.values()),
            [Frame(file, int(line), function) for file, line, function in frames],
        )

    def _resolve(self, path: str) -> Any:
        if path not in self._modules:
            value: Any = self._scopes
            for quoted, word in _PATH_STEP.findall(path):
                if word != "getattr":
                    value = _step_into(value, quoted or word)
            self._modules[path] = unwrapped(value)
        return self._modules[path]


def _is_compiled_from(code: types.CodeType, original: types.CodeType) -> bool:
    return (code.co_filename, code.co_name) == (original.co_filename, original.co_name)


def _step_into(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(value, list | tuple) and key.isdigit():
        return value[int(key)] if int(key) < len(value) else None
    return getattr(value, key, None)


def _op_name(node: torch.fx.Node) -> str:
    target = node.target
    if isinstance(target, torch._ops.OpOverload):
        target = target.overloadpacket
    if isinstance(target, torch._ops.OpOverloadPacket):
        return str(target._qualified_op_name).removeprefix("aten::")
    if target is getattr:
        return str(node.args[1])
    return str(getattr(target, "__name__", target))
