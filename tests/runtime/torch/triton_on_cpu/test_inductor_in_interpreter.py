"""Inductor under triton_on_cpu: what it decides, and what happens when a kernel cannot run."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import torch

from gradiff_worker.backends.triton_interpreter import triton_version

if not triton_version():
    raise unittest.SkipTest("Triton (not installed)")

from torch._inductor import config, ir
from torch._inductor.codegen.triton import TritonKernelOverrides
from torch._inductor.utils import run_and_get_code

import triton_on_cpu
from triton_on_cpu import errors, launch


class InterpreterTest(unittest.TestCase):
    def setUp(self):
        cache = tempfile.TemporaryDirectory()
        self.addCleanup(cache.cleanup)
        environment = mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=cache.name)
        self.addCleanup(environment.stop)
        environment.start()
        torch.manual_seed(0)
        triton_on_cpu.enable()
        self.addCleanup(triton_on_cpu.disable)
        self.addCleanup(triton_on_cpu.choose_block_sizes, 0)

    def code_for(self, function, *shapes):
        """Returns the code that Inductor generates, after checking the code's result."""
        torch._dynamo.reset()
        inputs = [torch.randn(shape) for shape in shapes]
        result, (code,) = run_and_get_code(torch.compile(function), *inputs)
        torch.testing.assert_close(result, function(*inputs), rtol=1e-4, atol=1e-3)
        return code


class Decisions(InterpreterTest):
    def test_a_row_is_persistent_up_to_1024_then_looped_and_past_8192_split(self):
        def kinds(length):
            code = self.code_for(lambda x: x.sum(1), (2, length))
            return [code.count(f"heuristics.{k}reduction(") for k in ("persistent_", "")]

        self.assertEqual(kinds(1024), [1, 0])
        self.assertEqual(kinds(8192), [0, 1])
        self.assertEqual(sum(kinds(20000)), 2)

    def test_strides_are_padded(self):
        code = self.code_for(lambda x, w: x.sin() @ w, (3, 1025), (1025, 4))
        self.assertIn("(1056, 1)", code)

    def test_a_transposed_operand_is_tiled(self):
        self.assertIn("YBLOCK", self.code_for(lambda x, y: x + y.t(), (70, 90), (90, 70)))

    def test_online_softmax_and_pointwise_cat_are_used_as_on_a_gpu(self):
        self.assertIn("online_softmax", self.code_for(lambda x: x.softmax(1), (2, 3000)))
        pointwise_cat = self.code_for(lambda x: torch.cat([x.sin(), x.cos()]).relu(), (3, 4))
        self.assertIn("tl.where", pointwise_cat)

    @config.patch("triton.force_cooperative_reductions", True)
    def test_the_blocks_of_a_cooperative_reduction_wait_for_each_other(self):
        self.assertIn("x_grid_barrier", self.code_for(lambda x: x.var(1), (3, 3000)))

    def test_disabling_leaves_inductor_as_it_was(self):
        cpu = torch.device("cpu")
        self.assertEqual((config.cpu_backend, ir.is_cpu(cpu)), ("triton", False))
        triton_on_cpu.disable()
        self.assertEqual((config.cpu_backend, ir.is_cpu(cpu)), ("cpp", True))
        self.assertFalse(ir.is_gpu("cpu"))


class BlockSizes(InterpreterTest):
    def test_they_vary_with_the_seed_alone_and_the_result_does_not(self):
        function = torch.compile(lambda x: x.amax(1))
        x = torch.randn(5, 1500)
        chosen = []
        with mock.patch.object(launch, "run", wraps=launch.run) as run:
            for seed in [*range(8), 3]:
                triton_on_cpu.choose_block_sizes(seed)
                self.assertTrue(function(x).equal(x.amax(1)))
                constants = run.call_args.args[4]
                chosen.append((constants["XBLOCK"], constants["R0_BLOCK"]))
        self.assertGreater(len({x for x, _ in chosen}), 1)
        self.assertGreater(len({r for _, r in chosen}), 1)
        self.assertEqual(chosen[-1], chosen[3])


class Embedding(unittest.TestCase):
    def test_every_file_can_be_pasted_into_a_repro_as_a_raw_string(self):
        package = Path(triton_on_cpu.__file__).parent
        for file in package.rglob("*.py"):
            with self.subTest(file.name):
                self.assertEqual(file.parent, package)
                self.assertNotIn("'''", file.read_text())


class Failures(InterpreterTest):
    def error_if_sin_is(self, code):
        torch._dynamo.reset()
        with (
            mock.patch.object(TritonKernelOverrides, "sin", staticmethod(code.format)),
            self.assertRaises((errors.Unsupported, errors.KernelError)) as raised,
        ):
            torch.compile(torch.sin)(torch.ones(4))
        return raised.exception

    def test_a_valid_kernel_that_the_interpreter_cannot_run_is_skipped(self):
        assembly = "'mov.b32 $0, $1;', '=r,r', [{}], dtype=tl.float32, is_pure=True, pack=1"
        error = self.error_if_sin_is(f"tl.inline_asm_elementwise({assembly})")
        self.assertIn("inline_asm", triton_on_cpu.reason_to_skip(error))

    def test_a_kernel_that_the_real_compiler_rejects_is_a_fault(self):
        error = self.error_if_sin_is("{} + undefined")
        self.assertRegex(str(error), "compiler rejects.*undefined")
        self.assertEqual(triton_on_cpu.reason_to_skip(error), "")

    def test_a_bad_index_fails_its_device_assertion(self):
        with self.assertRaisesRegex(errors.KernelError, "index out of bounds"):
            torch.compile(lambda x, i: x[i] + 1)(torch.ones(4), torch.tensor([1, 9]))

    @unittest.skipIf(torch.cuda.is_available(), "the absence of a GPU (there is one)")
    def test_asking_for_the_absent_gpu_is_skipped(self):
        try:
            torch.cuda.init()
        except (AssertionError, RuntimeError) as error:
            self.assertIn("needs a real GPU", triton_on_cpu.reason_to_skip(error))
        else:
            self.fail("CUDA started")


if __name__ == "__main__":
    unittest.main()
