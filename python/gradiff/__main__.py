"""Starts the binary in this package, on this environment's PyTorch unless told of another."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    environment = {**os.environ, "GRADIFF_PYTHON": os.getenv("GRADIFF_PYTHON") or sys.executable}
    # gradiff prints commands to type next, under the name that it was started by.
    name = "gradiff" if sys.argv[0].endswith(".py") else sys.argv[0]
    # Python ignores these, and what it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(Path(__file__).with_name("bin") / "gradiff", [name, *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
