"""What `gradiff.check` returns."""

import dataclasses
import textwrap
from typing import Any, Literal

Verdict = Literal[
    "agree", "rounding", "diverge", "inconclusive", "not_compiled", "skipped", "invalid"
]


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a divergence starts."""

    # The module's name in `named_modules()`, or None if the op is in no module.
    module: str | None
    op: str | None
    file: str | None
    line: int
    phase: Literal["forward", "backward"]
    # False if no experiment narrowed it down, so that this is only the place of the compiled call.
    confirmed: bool


@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of a check. Printing it gives the whole explanation."""

    verdict: Verdict
    # One sentence that supports the verdict.
    reason: str
    # This is set only for the verdict "diverge".
    origin: Origin | None
    # The simplest of PyTorch's backends that shows a divergence.
    first_backend: str | None
    # The names of the known causes that a divergence has.
    causes: tuple[str, ...]
    # Lines of Python that made the verdict healthy when gradiff tried them.
    workaround: tuple[str, ...]
    explanation: tuple[str, ...] = dataclasses.field(repr=False)
    notes: tuple[str, ...] = dataclasses.field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether the call was tested, and differs by no more than rounding."""
        return self.verdict in ("agree", "rounding")

    def __bool__(self) -> bool:
        # Without this, `assert gradiff.check(...)` would pass whatever the verdict.
        return self.ok

    def __str__(self) -> str:
        def wrapped(paragraph: str) -> str:
            return textwrap.fill(
                paragraph,
                100,
                initial_indent="  ",
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )

        code = [f"      {line}" for line in self.workaround]
        return "\n".join(
            [self.verdict, *map(wrapped, self.explanation), *code, *map(wrapped, self.notes)]
        )

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        """Makes a notebook show the explanation."""
        printer.text(str(self))

    @classmethod
    def from_json(cls, report: dict[str, Any]) -> "Result":
        origin = report.get("origin")
        return cls(
            report["verdict"],
            report["reason"],
            Origin(**origin) if origin else None,
            report.get("first_backend") or None,
            tuple(report["causes"]),
            tuple(report.get("workaround", {}).get("lines", ())),
            tuple(report["explanation"]),
            tuple(report["notes"]),
        )
