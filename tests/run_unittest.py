"""Runs one file of Python tests for CTest: `python run_unittest.py FILE`.

This runner exists because unittest's own exit status for a file whose tests are all skipped
depends on Python's version.
"""

import importlib
import sys
import unittest
from pathlib import Path

# tests/CMakeLists.txt tells CTest to report this exit status as a skipped test.
ALL_SKIPPED = 77


class Result(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += 1


def main():
    file = Path(sys.argv[1])
    sys.path[0] = str(file.parent)
    try:
        tests = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(file.stem))
    except unittest.SkipTest as reason:
        print(f"SKIPPED: {reason}")
        return ALL_SKIPPED
    result = unittest.TextTestRunner(verbosity=2, resultclass=Result).run(tests)
    # scripts/test gathers the SKIPPED lines into its final summary.
    for reason in sorted({reason for _, reason in result.skipped}):
        print(f"SKIPPED: {reason}")
    if not result.wasSuccessful():
        return 1
    if result.passed:
        return 0
    return ALL_SKIPPED if result.skipped else "the file has no tests"


if __name__ == "__main__":
    sys.exit(main())
