"""Tests how gradiff starts workers and judges failures on a GPU machine, using a mock GPU."""

import os
import unittest
from pathlib import Path
from unittest import mock

from support import CommandTest

SCRIPT = """
    import torch

    y = torch.compile(lambda x: x.sin(), backend="{}")(torch.ones(3))
"""


class PretendedGpu(CommandTest):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        hooks = Path(__file__).with_name("pretend_gpu")
        patch = mock.patch.dict(os.environ, PYTHONPATH=str(hooks), PRETEND_GPU_LOG=str(self.log))
        self.addCleanup(patch.stop)
        patch.start()

    def test_all_workers_share_one_import_which_leaves_cuda_alone(self):
        script = self.write("script.py", SCRIPT.format("aot_eager"))
        self.gradiff("check", script, "--device", "cuda", status=0)
        events = self.log.read_text().splitlines()
        self.assertEqual(events.count("imported torch"), 1)
        self.assertNotIn("started CUDA", events)

    def test_only_a_script_that_uses_the_gpu_needs_to_compile_for_it(self):
        options = ("--device", "cuda", "--backend", "aot_eager")
        script = SCRIPT.format("inductor")
        self.gradiff("check", self.write("cpu.py", script), *options, status=0)
        script += """
    from gradiff_worker.observing import gpu

    gpu.synchronize, gpu.random_state, torch.cuda.max_memory_allocated = list, list, int
    torch.cuda.is_initialized = lambda: True
"""
        result = self.gradiff("check", self.write("gpu.py", script), *options, status=3)
        self.assertIn("cannot compile even a small function", result.stderr)

    def test_a_broken_toolchain_is_diagnosed_and_not_called_a_divergence(self):
        script = self.write("script.py", SCRIPT.format("inductor"))
        with mock.patch.dict(os.environ, CXX="/nonexistent"):
            result = self.gradiff("check", script, "--device", "cuda", status=3)
        self.assertIn("needs a C++ compiler", result.stderr)


class Failures(CommandTest):
    def check(self, script, status):
        return self.json("check", self.write("script.py", script), "--device", "cpu", status=status)

    def test_running_out_of_memory_is_inconclusive(self):
        script = """
            import torch

            def backend(graph, inputs):
                return lambda x: [torch.empty(1 << 60)]

            y = torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(3))
        """
        self.assertIn("memory ran out", self.check(script, status=4)["reason"])

    def test_an_asynchronous_error_is_blamed_on_the_call_that_caused_it(self):
        script = """
            import torch
            from unittest import mock

            def backend(graph, inputs):
                def run(x):
                    answers = iter([True])
                    torch.cuda.is_initialized = lambda: next(answers, False)
                    torch.cuda.synchronize = mock.Mock(side_effect=RuntimeError("illegal access"))
                    return graph(x)

                return run

            y = torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(3))
            z = y + 1
        """
        report = self.check(script, status=1)
        self.assertRegex(report["reason"], "only the compiled run at line 14 .* illegal access")

    def test_an_output_that_the_next_replay_of_a_cuda_graph_rewrites_is_no_divergence(self):
        script = """
            import torch
            from gradiff_worker.observing import gpu

            def backend(graph, inputs):
                output = torch.empty(3)
                gpu.is_replayed_output = lambda tensor: tensor.data_ptr() == output.data_ptr()
                return lambda x: [output.copy_(graph(x)[0])]

            compiled = torch.compile(lambda x: x.sin(), backend=backend)
            kept = []
            for step in range(3):
                kept.append(compiled(torch.full((3,), 1.0 + step)))
        """
        self.assertEqual(self.check(script, status=0)["verdict"], "agree")


if __name__ == "__main__":
    unittest.main()
