"""The wheel and `cmake --install` each give a gradiff that works outside the checkout.

Building the wheel needs access to a package index, from which pip fetches scikit-build-core
and pytest.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from support import FLOAT32_REGION, GRADIFF, ROOT, CommandTest

LAYERS = """\
import torch

def swiglu(x, weight):
    gate, value = torch.nn.functional.linear(x, weight).chunk(2, -1)
    return torch.nn.functional.silu(gate) * value{}
"""


class Install(CommandTest):
    def run_here(self, *command, status=0):
        environment = dict(os.environ)
        for name in ("GRADIFF_BINARY", "GRADIFF_PYTHON", "PYTHONPATH"):
            environment.pop(name, None)
        result = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout

    def make_environment(self):
        """Creates a virtual environment that sees this Python's PyTorch, and returns its bin/."""
        environment = self.folder / "env"
        self.run_here(sys.executable, "-m", "venv", environment)
        (packages,) = environment.glob("lib/python*/site-packages")
        paths = [path for path in sys.path if path.endswith("-packages")]
        (packages / "torch.pth").write_text("\n".join(paths))
        return environment / "bin"

    def test_the_wheel_tests_its_own_environments_pytorch(self):
        programs = self.make_environment()
        pip = (programs / "python", "-m", "pip")
        # The wheel's build folder is a sibling of build/, so that the compiler sees the same
        # relative paths as in the ordinary build, and ccache can reuse that build's objects.
        build = ROOT / "build-wheel"
        self.addCleanup(shutil.rmtree, build, ignore_errors=True)
        settings = [f"build-dir={build}"]
        # Build the wheel with the C++ compiler named in BUILT_BY. It is passed as a CMake setting
        # and not through $CXX, because Inductor also reads $CXX and would change its own compiler.
        if compiler := os.environ.get("BUILT_BY"):
            settings.append(f"cmake.define.CMAKE_CXX_COMPILER={compiler}")
        self.run_here(*pip, "wheel", ROOT, *(f"--config-settings={each}" for each in settings))
        shutil.rmtree(build)
        (wheel,) = self.folder.glob("gradiff-*-py3-none-linux_*.whl")
        self.run_here(*pip, "install", "--no-index", wheel)

        report = json.loads(
            self.run_here(programs / "gradiff", "doctor", "--backend", "aot_eager", "--json")
        )
        self.assertEqual((Path(report["python"]).parent, report["ok"]), (programs, True))
        self.assertEqual(
            self.run_here(programs / "python", "-m", "gradiff", "--version").split(),
            ["gradiff", wheel.name.split("-")[1]],
        )
        (binary,) = programs.parent.glob("lib/python*/site-packages/gradiff/bin/gradiff")
        for line in self.run_here("ldd", binary).splitlines():
            self.assertNotIn(str(ROOT), line)
            self.assertTrue("libfmt" not in line or str(self.folder) in line, line)
        self.run_here(*pip, "install", "pytest")
        self.run_the_manuals_test(programs / "python")

    def run_the_manuals_test(self, python):
        manual = (ROOT / "docs/python-api.md").read_text()
        self.write("test_layers.py", re.search("```python\n(.*?)```", manual, re.DOTALL)[1])
        pytest = (python, "-m", "pytest", "test_layers.py")
        self.write("my_layers.py", LAYERS.format(""))
        self.assertIn("1 passed", self.run_here(*pytest))
        self.write("my_layers.py", LAYERS.format(" * (1 + torch.compiler.is_compiling())"))
        self.assertRegex(self.run_here(*pytest, status=1), r"(?s)Origin: .*my_layers\.py:5")

    def test_cmake_installs_a_binary_that_needs_no_checkout(self):
        self.run_here("cmake", "--install", Path(GRADIFF).parent, "--prefix", "prefix")
        command = ("prefix/bin/gradiff", "replay", FLOAT32_REGION, "--python", sys.executable)
        self.assertIn("1 as expected", self.run_here(*command))


if __name__ == "__main__":
    unittest.main()
