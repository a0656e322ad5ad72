"""Lists the parts of the compiler that a compile uses, and skips chosen ones.

A part is a pattern, a graph pass, a lowering or a decomposition. Its name is its kind, a colon and
its own name, as in "lowerings: aten.sum.default".
Decompositions and lowerings are reached through the hooks that PyTorch has for its own bisector.
"""

import contextlib
import fnmatch
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

_OVERLOAD = re.compile(r"<OpOverload\(op='(.*?)', overload='(.*?)'\)>")


class CompilerParts:
    def __init__(self, skipped: list[str]) -> None:
        # Each of these may have the wildcard *.
        self._skipped = skipped
        # The parts that had an effect, in the order of their first use.
        self.used: list[str] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        # These imports load Inductor, which takes seconds that most workers need not spend.
        from torch._inductor import pattern_matcher
        from torch._inductor.compiler_bisector import CompilerBisector
        from torch.fx.passes.graph_transform_observer import GraphTransformObserver

        with contextlib.ExitStack() as patches:

            def wrap(owner: type, name: str, wrapper: Callable[[Any], Any]) -> None:
                patches.enter_context(mock.patch.object(owner, name, wrapper(getattr(owner, name))))

            wrap(CompilerBisector, "disable_subsystem", lambda _: self._skips_op)
            wrap(GraphTransformObserver, "apply_gm_pass", self._watched_pass)
            wrap(GraphTransformObserver, "apply_graph_pass", self._watched_pass)
            wrap(pattern_matcher.GraphPatternEntry, "apply", self._watched_pattern)
            wrap(pattern_matcher.LoweringPatternEntry, "apply", self._watched_pattern)
            wrap(pattern_matcher.ReplacementPatternEntry, "apply", self._watched_pattern)
            yield

    def _is_skipped(self, part: str) -> bool:
        return any(fnmatch.fnmatchcase(part, each) for each in self._skipped)

    def _may_use(self, part: str) -> bool:
        if self._is_skipped(part):
            return False
        if part not in self.used:
            self.used.append(part)
        return True

    def _skips_op(self, _backend: str, kind: str, describe: Any = None) -> bool:
        """Answers PyTorch's question whether to leave an op to eager's kernel."""
        from torch._inductor.virtualized import V

        if kind == "decomposition":
            op = _OVERLOAD.sub(r"\1.\2", describe())
            return not self._may_use(f"decomposition: {op}")
        if kind == "lowerings":
            op = str(V.graph.current_node.target)
            # Inductor refuses an op that was not decomposed, unless it is told to fall back.
            return self._is_skipped(f"decomposition: {op}") or not self._may_use(f"lowerings: {op}")
        return False

    def _watched_pass(self, apply: Any) -> Any:
        def watched(observer: Any, function: Any) -> Any:
            part = f"{observer.subsystem or 'passes'}: {observer.passname}"
            if self._is_skipped(part):
                return None
            before = str(observer.gm.graph)
            try:
                result = apply(observer, function)
            except Exception:
                self._may_use(part)
                raise
            if str(observer.gm.graph) != before:
                self._may_use(part)
            return result

        return watched

    def _watched_pattern(self, apply: Any) -> Any:
        def watched(entry: Any, match: Any, graph: Any, node: Any) -> None:
            if self._may_use(f"pattern: {_name_of_pattern(entry, node)}"):
                apply(entry, match, graph, node)

        return watched


def _name_of_pattern(entry: Any, node: Any) -> str:
    """Older releases do not name a replacement pattern, so it goes by the last op it matches."""
    handler = getattr(entry, "handler", None)
    name = getattr(handler, "__name__", None) or getattr(entry, "pattern_name", None)
    return name or f"ending in {node.target}"
