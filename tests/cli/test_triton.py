"""Each command works with `--backend inductor_triton`, or says why it cannot."""

import importlib.util
import os
import shutil
import unittest
from unittest import mock

from support import CommandTest

TRITON = ("--backend", "inductor_triton")
# This is PyTorch's own test setting that makes `relu` wrong, in Triton code only.
PLANTED = ("--config", "inductor.triton.inject_relu_bug_TESTING_ONLY='accuracy'")
PROGRAM = """
    gradiff 1
    x = tensor(f32, [4, 16], normal, seed=1, requires_grad)
    def net(x) compile {
      h = relu(x)
      y = sin(h)
      return y
    }
    y = net(x)
"""


class WithSiteCustomize(CommandTest):
    def customize_python(self, source):
        self.write("sitecustomize.py", source)
        patch = mock.patch.dict(os.environ, PYTHONPATH=str(self.folder))
        self.addCleanup(patch.stop)
        patch.start()


@unittest.skipUnless(importlib.util.find_spec("triton"), "Triton (not installed)")
class Interpreter(WithSiteCustomize):
    def test_a_fault_in_triton_code_is_reduced_to_a_repro_that_stands_alone(self):
        options = (*TRITON, *PLANTED, "--jobs", "1", "--out", "out")
        finding = self.json("reduce", self.write("case.prog", PROGRAM), *options, status=0)
        self.assertEqual((finding["first_backend"], finding["op_count"]), ("inductor_triton", 1))
        self.assertTrue(finding["interpreted"])
        self.assertIn("relu", finding["blame"])
        self.assertIn("seen in Triton's interpreter", " ".join(finding["explanation"]))
        draft = (self.folder / "out" / "issue.md").read_text()
        self.assertIn('device = "cuda" if', draft)
        self.assertNotIn("triton_on_cpu", draft)

        repro = self.plain_folder() / "repro.py"
        shutil.copy(self.folder / "out" / "repro.py", repro)
        alone = {"PYTHONPATH": "", "TORCHINDUCTOR_CACHE_DIR": str(repro.parent)}
        result = self.python(repro, **alone)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "eager .*, compiled ", result.stderr)
        repro.write_text(repro.read_text().replace('"accuracy"', "None"))
        self.assertEqual(self.python(repro, **alone).returncode, 0)
        repro.write_text("import sys; sys.modules['triton'] = None\n" + repro.read_text())
        result = self.python(repro, **alone)
        self.assertEqual(result.returncode, 3, result.stderr)
        self.assertIn("Triton's interpreter cannot run this", result.stderr)

    def test_check_finds_what_only_other_block_sizes_show(self):
        # This script plants a fault that adds the block's index to `relu`'s input, so block 0 is
        # right. The fault shows only with block sizes small enough to give several blocks.
        script = """
            import torch
            from torch._inductor.codegen.triton import TritonOverrides

            TritonOverrides.relu = staticmethod("({} + tl.program_id(0))".format)
            y = torch.compile(torch.relu)(torch.rand(16))
        """
        report = self.json("check", self.write("blocks.py", script), *TRITON, status=1)
        self.assertIn("block sizes were not Inductor's first", " ".join(report["explanation"]))

    def test_an_unrelated_divergence_on_a_simpler_backend_does_not_clear_the_interpreter(self):
        script = """
            import torch

            first = torch.compile(torch.relu)(torch.rand(16))
            second = torch.compile(lambda x: x + torch.compiler.is_compiling())(torch.rand(16))
        """
        report = self.json("check", self.write("two.py", script), *TRITON, *PLANTED, status=1)
        self.assertEqual(report["first_backend"], "inductor_triton")

    def test_a_failure_in_tritons_random_numbers_is_to_be_confirmed_on_a_gpu(self):
        script = """
            import torch
            from torch._inductor.codegen.triton import TritonOverrides

            TritonOverrides.rand = staticmethod(lambda *_: 1 / 0)
            y = torch.compile(lambda x: x + torch.rand(3))(torch.ones(3))
        """
        report = self.json("check", self.write("draws.py", script), *TRITON, status=1)
        self.assertEqual(report["first_backend"], "inductor_triton")
        self.assertIn("confirm it on a GPU", " ".join(report["explanation"]))

    def test_what_the_interpreter_cannot_run_is_skipped_and_counted(self):
        # Imitate a kernel that the interpreter cannot run, by deleting numpy.moveaxis, which it
        # needs for cumsum. A program that uses cumsum must then get the verdict `skipped`.
        self.customize_python(
            "import os, sys\n"
            "os.register_at_fork(after_in_child=lambda: delattr(sys.modules['numpy'], 'moveaxis'))"
        )
        self.write("seeds.prog", PROGRAM.replace("sin(h)", "cumsum(h, 1)"))
        options = ("--corpus", "seeds.prog", "--runs", "1", "--jobs", "1", "--fail-on", "any")
        report = self.json("fuzz", *TRITON, *options, status=4)
        self.assertEqual((report["valid"], report["skipped"], report["findings"]), (1, 1, []))

    def test_an_integer_division_by_zero_is_not_a_missing_error(self):
        program = """
            gradiff 1
            x = tensor(u8, [2], ones)
            def f(a) compile {
              y = torch.fmod(a, 0) -> u8[2]
              return y
            }
            y = f(x)
        """
        (case,) = self.json("replay", self.write("a.prog", program), *TRITON, status=4)["cases"]
        self.assertEqual(case["verdict"], "skipped")
        self.assertIn("divides an integer by zero", case["reason"])

    def test_what_would_need_cpp_code_is_skipped(self):
        program = """
            gradiff 1
            %s
            x = tensor(f32, [2, 2, 2, 2], ones)
            def f(a) compile {
              y = %s
              return y
            }
            y = f(x)
        """
        files = (
            self.write("a.prog", program % ('config(setting="cpp_wrapper=True")', "mul(a, 2)")),
            self.write("b.prog", program % ("", "flex_attention(a, a, a)")),
        )
        wrapper, template = self.json("replay", *files, *TRITON, status=4)["cases"]
        self.assertEqual((wrapper["verdict"], template["verdict"]), ("skipped", "skipped"))
        self.assertIn("C++ wrapper", wrapper["reason"])
        self.assertIn("C++ template", template["reason"])

    def test_an_entry_with_a_message_and_ops_also_matches_at_a_later_stage(self):
        program = """
            gradiff 1
            expect(diverge)
            config(setting="constant_and_index_propagation=False")
            x = tensor(f32, [5, 2, 2, 5], ones)
            def f(a) compile {
              y = instance_norm(a)
              return y
            }
            y = f(x)
        """
        (case,) = self.json("replay", self.write("a.prog", program), *TRITON, status=0)["cases"]
        self.assertEqual(case["first_backend"], "inductor_triton")
        self.assertEqual(case["causes"], ["var-without-index-propagation"])

    def test_a_choice_that_inductor_makes_by_timing_is_not_an_error(self):
        program = """
            gradiff 1
            config(mix_order_reduction_non_strict_mode)
            x = tensor(f32, [8, 8], ones, layout=transposed)
            def f(a) compile(mode="max-autotune-no-cudagraphs") {
              u = mean(a, dim=[1])
              v = sum(a, dim=[0])
              y = cat([u, v])
              return y
            }
            y = f(x)
        """
        (case,) = self.json("replay", self.write("a.prog", program), *TRITON, status=0)["cases"]
        self.assertEqual(case["verdict"], "agree")

    def test_generated_programs_run_to_a_verdict(self):
        options = ("--runs", "5", "--seed", "1", "--jobs", "1", "--triage-share", "0")
        report = self.json("fuzz", *TRITON, *options, status=0)
        self.assertEqual((report["valid"], report["skipped"]), (5, 0))


class Unavailable(WithSiteCustomize):
    def test_without_triton_it_says_how_to_get_it_and_other_cases_still_run(self):
        self.customize_python("import sys; sys.modules['triton'] = None")
        self.write("plain.prog", PROGRAM)
        result = self.gradiff("replay", "plain.prog", *TRITON, status=3)
        self.assertIn("pip install triton", result.stderr)
        expects = "gradiff 1\n    expect(agree, backend=inductor_triton)"
        self.write("triton.prog", PROGRAM.replace("gradiff 1", expects))
        report = self.json("replay", "plain.prog", "triton.prog", status=0)
        self.assertEqual([case["status"] for case in report["cases"]], ["as_expected", "skipped"])

    def test_it_does_not_run_on_cuda(self):
        result = self.gradiff("doctor", *TRITON, "--device", "cuda", status=2)
        self.assertIn("--backend inductor runs the real kernels", result.stderr)


if __name__ == "__main__":
    unittest.main()
