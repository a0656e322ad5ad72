"""Lets a script continue past its own failed `assert_close`, so that the rest is checked too."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.testing

from gradiff_worker.observing.failures import describe_failure
from gradiff_worker.scripts import user_code
from gradiff_worker.wire import Message


class OwnChecks:
    """Wraps `assert_close` and `assert_allclose` to record each call that fails in a script.

    A failure is raised only if that call also failed in the script's first eager run.
    `failing_in_eager` lists those calls by position, and is None during the first eager run itself.
    """

    def __init__(self, failing_in_eager: list[int] | None) -> None:
        # One message for each failed `assert_close` or `assert_allclose`. Its "position" is the
        # number of such calls that the script had made before.
        self.failures: list[Message] = []
        self._failing_in_eager = failing_in_eager
        self._positions = itertools.count()
        torch.testing.assert_close = self._lenient(torch.testing.assert_close)
        torch.testing.assert_allclose = self._lenient(torch.testing.assert_allclose)

    def _lenient(self, compare: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(compare)
        def compare_and_go_on(*args: Any, **kwargs: Any) -> None:
            position = next(self._positions)
            try:
                compare(*args, **kwargs)
            except AssertionError as error:
                failure = describe_failure(error, "") | {"line": user_code.line_in_main()}
                self.failures.append(failure | {"position": position})
                if self._failing_in_eager is None or position in self._failing_in_eager:
                    raise

        return compare_and_go_on
