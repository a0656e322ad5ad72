"""Lists the graph patterns that the installed Inductor rewrites."""

import contextlib
import importlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from gradiff_worker.compiling.line_coverage import relative_path
from gradiff_worker.inspection.pattern_steps import steps_of_example, steps_of_expression
from gradiff_worker.wire import Message

_PASSES = "torch._inductor.fx_passes"
# Each of these modules registers its patterns only when its pass first runs.
_LAZY_MODULES = ("pre_grad", "joint_graph", "post_grad", "freezing_patterns")


def registered_patterns() -> list[Message]:
    """Returns each distinct pattern as a list of ops, with the name of the code that rewrites it.

    A pattern that cannot be read is left out, since a new release may bring new kinds.
    """
    from torch._inductor import pattern_matcher

    for name in _LAZY_MODULES:
        importlib.import_module(f"{_PASSES}.{name}").lazy_init()
    examples: dict[Any, Any] = {}
    for record in pattern_matcher._known_precompiled_patterns:
        # Older releases keep a tuple, and later ones a dataclass with the same fields.
        example = record if isinstance(record, tuple) else tuple(vars(record).values())
        examples.setdefault(_unwrapped(example[0]), example)
    patterns: dict[str, Message] = {}
    for graph_pass, entry in _entries():
        with contextlib.suppress(Exception):
            for pattern in _describe(graph_pass, entry, examples):
                patterns.setdefault(repr(pattern), pattern)
    return [patterns[key] for key in sorted(patterns)]


def _entries() -> Iterator[tuple[Any, Any]]:
    """Yields each pass that a module of Inductor's passes holds, with each of its patterns."""
    from torch._inductor.pattern_matcher import PatternMatcherPass

    passes = {}
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith(_PASSES) else ():
            held = value.values() if isinstance(value, dict) else value
            for each in held if isinstance(value, list | dict) else [value]:
                if isinstance(each, PatternMatcherPass):
                    passes[id(each)] = each
    for graph_pass in passes.values():
        for entries in graph_pass.patterns.values():
            yield from ((graph_pass, entry) for entry in entries)


def _describe(graph_pass: Any, entry: Any, examples: dict[Any, Any]) -> Iterator[Message]:
    from torch._inductor.fx_passes import freezing_patterns

    # A pattern has either a handler that rewrites it, or a function that it was traced from.
    function = _unwrapped(
        getattr(entry, "handler", None)
        or inspect.getclosurevars(entry.extra_check).nonlocals["search_fn"]
    )
    if function not in examples:
        variants = steps_of_expression(entry.pattern)
    elif example := examples[function]:
        # The same function is registered for many dtypes and modes, and one of them is enough.
        examples[function] = None
        variants = [steps_of_example(example[0], example[1], example[3] or {})]
    else:
        return
    frozen = [*freezing_patterns.pass_patterns, freezing_patterns.binary_folding_pass]
    for variant in variants:
        has_packed_weights = any(step["op"].startswith("mkl") for step in variant["steps"])
        yield {
            "name": function.__qualname__.replace(".<locals>", ""),
            "file": relative_path(function.__code__.co_filename),
            "pass": graph_pass.pass_name or "",
            "needs_freezing": graph_pass in frozen or has_packed_weights,
            **variant,
        }


def _unwrapped(function: Any) -> Any:
    """Returns the function behind decorators and behind Inductor's own partial applications."""
    partial = inspect.getclosurevars(function).nonlocals.get("partial_func")
    return inspect.unwrap(partial.func if partial else function)
