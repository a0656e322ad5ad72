"""Checks whether `torch.compile` changes a function's results by more than rounding.

>>> result = gradiff.check(model, x, backend="inductor")
>>> gradiff.assert_same(model, x, backend=my_backend)
"""

from gradiff.api import assert_same, check
from gradiff.result import Origin, Result, Verdict

__all__ = ["Origin", "Result", "Verdict", "assert_same", "check"]
