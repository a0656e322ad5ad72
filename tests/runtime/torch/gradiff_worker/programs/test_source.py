"""Source that the worker executes must look to Dynamo like a script."""

import sys
import unittest

import torch

from gradiff_worker.programs.source import define, new_main


class Definitions(unittest.TestCase):
    def test_dynamo_finds_each_programs_globals_as_it_does_a_scripts(self):
        self.addCleanup(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        for name, factor in [("two", 2), ("three", 3)]:
            program = new_main()
            define(f"{name} = {factor}\ndef scale(x): return x * {name}", "<program>", program)
            self.assertIs(vars(sys.modules["__main__"]), program)
            # The caller has its own globals, as compiled autograd's code does when it calls a hook.
            caller = {"__name__": "caller", "scale": program["scale"]}
            define("def call(x): return scale(x)", "<caller>", caller)
            compiled = torch.compile(caller["call"], backend="eager", fullgraph=True)
            self.assertEqual(compiled(torch.ones(1)).item(), factor)


if __name__ == "__main__":
    unittest.main()
