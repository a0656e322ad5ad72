"""Records the operations of a kernel's first block on a tape, which later blocks replay.

Replaying skips Triton's type checks, which take nine tenths of the interpreter's time. A kernel
whose control flow depends on its block or its data cannot be recorded, and is interpreted for every
block.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from triton.runtime.interpreter import TensorHandle

# Recording stops if a kernel makes more operations than this, because the tape would keep too many
# constants in memory. Every block of that kernel is then interpreted normally.
_MOST_STEPS = 20_000


@dataclasses.dataclass(frozen=True)
class _Slot:
    """A placeholder on a tape for a value that differs from block to block."""

    index: int


class Tape:
    def __init__(self) -> None:
        self.is_complete = False
        self.is_usable = True
        self._steps: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        # Maps the id() of each value seen while recording to (the value, its form on the tape). A
        # constant goes on the tape as itself, and a value that varies between blocks as a `_Slot`.
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._slots = 0

    def record(self, run: Callable[[], None], varying: list[Any], constant: list[Any]) -> None:
        """Calls `run`, which interprets one block of a kernel, and records its operations.

        `varying` holds the kernel arguments that `replay` will supply anew, and `constant` the
        others.
        """
        global _recording
        self._note(tuple(varying), varies=True)
        self._note(tuple(constant), varies=False)
        _recording = self
        try:
            run()
            self.is_complete = self.is_usable
        finally:
            _recording = None
            self.is_usable = self.is_complete
            self._seen.clear()

    def replay(self, varying: list[Any]) -> None:
        values = list(varying)

        def filled(argument: Any) -> Any:
            if type(argument) is _Slot:
                return values[argument.index]
            return [*map(filled, argument)] if type(argument) is list else argument

        for function, arguments in self._steps:
            result = function(*map(filled, arguments))
            values += result if type(result) is tuple else (result,)

    def _add(self, function: Callable[..., Any], arguments: Any, result: Any, pure: bool) -> None:
        slots: list[_Slot] = []

        def reference(argument: Any) -> Any:
            if isinstance(argument, list):
                return [*map(reference, argument)]
            if id(argument) not in self._seen:
                # This argument did not come from a recorded operation. If it is a tensor, it may
                # differ in the next block and a replay could not recompute it, so give up on the
                # tape.
                self.is_usable &= not isinstance(argument, TensorHandle)
                return argument
            known = self._seen[id(argument)][1]
            if isinstance(known, _Slot):
                slots.append(known)
            return known

        references = tuple(map(reference, arguments))
        varies = bool(slots) or not pure
        if varies:
            self._steps.append((function, references))
            self.is_usable &= len(self._steps) <= _MOST_STEPS
        self._note(result, varies)

    def _note(self, result: Any, varies: bool) -> None:
        for value in result if type(result) is tuple else (result,):
            if value is not None:
                self._seen[id(value)] = (value, _Slot(self._slots) if varies else value)
            self._slots += varies


_recording: Tape | None = None


def call(function: Callable[..., Any], *arguments: Any, pure: bool = True) -> Any:
    """Calls `function`, and adds the call to the tape that is being recorded, if there is one.

    `pure` means that the result depends only on the arguments. If those are constant in every
    block, the tape stores the result and does not replay the call.
    """
    result = function(*arguments)
    if _recording and _recording.is_usable:
        _recording._add(function, arguments, result, pure)
    return result


def note_branch_on(handle: TensorHandle) -> None:
    if _recording:
        _recording.is_usable &= _recording._seen.get(id(handle), (None, None))[1] is handle


class RecordedBuilder:
    """Wraps the interpreter's builder so that a tape can record each of its operations."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._builder, name)
        if not name.startswith(("create_", "get_")) or name.endswith("_ty"):
            return member
        # A "pure" operation on constant arguments runs once and is left out of replays, so those
        # that query the grid are not pure. Loads and stores may be marked pure, because their
        # pointer arguments never count as constant, and so they are always replayed.
        pure = name not in ("create_get_program_id", "create_get_num_programs")

        def recorded(*arguments: Any) -> Any:
            return call(member, *arguments, pure=pure)

        setattr(self, name, recorded)
        return recorded
