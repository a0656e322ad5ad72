"""Starts the gradiff binary in this package, by default on this environment's PyTorch."""

import os
import signal
import sys

from gradiff.binary import binary_path


def main() -> None:
    environment = {**os.environ, "GRADIFF_PYTHON": os.getenv("GRADIFF_PYTHON") or sys.executable}
    # gradiff prints suggested commands that start with its argv[0]. Under `python -m gradiff` that
    # would be the path of this file, which a user cannot run, so pass "gradiff" instead.
    name = "gradiff" if sys.argv[0].endswith(".py") else sys.argv[0]
    # Python ignores SIGPIPE and SIGXFSZ, and the binary would otherwise inherit that setting.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(binary_path(), [name, *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
