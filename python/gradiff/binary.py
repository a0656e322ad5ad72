"""Finds the gradiff binary."""

import os
from pathlib import Path


def binary_path() -> Path:
    """Returns the wheel's own binary. GRADIFF_BINARY names another, such as a checkout's."""
    return Path(os.environ.get("GRADIFF_BINARY") or Path(__file__).with_name("bin") / "gradiff")
