"""`gradiff generate` is repeatable, and writes valid Python."""

import ast
import unittest

from support import CommandTest


class Generate(CommandTest):
    def test_a_seed_gives_the_same_programs_in_every_process(self):
        first, second, other = (
            self.gradiff("generate", "--seed", seed, "--count", 20, status=0).stdout
            for seed in (1, 1, 2)
        )
        self.assertEqual(first, second)
        self.assertNotEqual(first, other)

    def test_generated_python_is_python_and_a_setting_stays_text(self):
        options = ("--format", "python", "--count", 200, "--config", 'x="); exit("', "--out", "all")
        for name in self.json("generate", "--seed", 1, *options, status=0)["files"]:
            tree = ast.parse((self.folder / name).read_text())
            self.assertNotIn(
                "exit", [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
            )


if __name__ == "__main__":
    unittest.main()
