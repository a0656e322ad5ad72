"""A broken C++ compiler is an error of the environment, but wrong generated code is a finding."""

import os
import unittest
from unittest import mock

from cases import AGREES

from support import CommandTest


class Toolchain(CommandTest):
    def setUp(self):
        super().setUp()
        self.compiler = self.plain_folder() / "cxx"
        self.compiler.write_text(
            '#!/bin/sh\ncase "$1" in -v | --version) exec g++ "$1" ;; esac\nexit 1\n'
        )
        self.compiler.chmod(0o755)

    def test_a_compiler_in_config_that_only_tells_its_version(self):
        options = (
            "--backend=inductor",
            f"--config=cpp.cxx={self.compiler}",
            "--runs=1",
            "--jobs=1",
        )
        stderr = self.gradiff("fuzz", *options, status=3).stderr
        self.assertIn("cannot compile", stderr)
        self.assertIn(str(self.compiler), stderr)

    def test_a_compiler_that_the_script_chooses(self):
        script = f"""\
            import torch
            torch.compile(torch.sin, options={{"cpp.cxx": "{self.compiler}"}})(torch.ones(3))
        """
        stderr = self.gradiff("check", self.write("script.py", script), status=3).stderr
        self.assertIn(f"{self.compiler} cannot build", stderr)

    def test_an_error_in_generated_code_is_a_divergence_and_tmpdir_is_left_empty(self):
        self.write("a.prog", AGREES.replace("neg", "relu"))
        planted = "--config=cpp.inject_relu_bug_TESTING_ONLY=compile_error"
        tmp = self.plain_folder()
        with mock.patch.dict(os.environ, TMPDIR=str(tmp)):
            (case,) = self.json("replay", "a.prog", "--backend=inductor", planted, status=1)[
                "cases"
            ]
        self.assertEqual((case["verdict"], case["kind"]), ("diverge", "exception"))
        self.assertIn("CppCompileError", case["reason"])
        self.assertEqual(list(tmp.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
