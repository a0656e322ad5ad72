"""`gradiff check` finds where a model goes wrong, and reduces that to a repro."""

import json
import shutil
import signal
import subprocess
import textwrap
import unittest

from support import GRADIFF, ROOT, CommandTest, wait_until

TRAINING = """\
import sys
import torch
from torch import nn
from planted import Blocks, scaling
{definitions}
model = Blocks(layer)
optimizer = torch.optim.AdamW(model.parameters())
compiled = torch.compile(model, backend=backend)
for _ in range(3):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = compiled(torch.randn(64, 32)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""

CUSTOM_OP = """\
import torch
@torch.library.custom_op("ours::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous() ** 3
@cube.register_fake
def fake(x):
    return {fake}
def backward(ctx, gradient):
    return {factor} * ctx.saved_tensors[0] ** 2 * gradient
save = lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
cube.register_autograd(backward, setup_context=save)
x = torch.randn(3, 4, requires_grad=True)
torch.compile(lambda x: cube(x.T) + 1, backend="aot_eager")(x).sum().backward()
"""


class Models(CommandTest):
    def training(self, definitions):
        shutil.copy(ROOT / "tests/cli/planted.py", self.folder)
        return self.write("train.py", TRAINING.format(definitions=textwrap.dedent(definitions)))

    def assert_repro_fails_alone(self, folder):
        repro = shutil.copy(folder / "repro.py", self.plain_folder())
        result = self.python(repro, PYTHONPATH="")
        self.assertEqual(result.returncode, 1)
        self.assertNotIn("Traceback", result.stderr)

    def test_a_small_error_in_one_layers_backward_is_reduced_to_its_op(self):
        script = self.training(
            "layer, backend = nn.SiLU(), scaling(nn.functional.silu, backward=float(sys.argv[1]))"
        )
        report = self.json("check", script, "--reduce", "--out=out", "--", 1.01, status=1)
        origin, finding = report["origin"], report["finding"]
        self.assertEqual((origin["module"], origin["phase"]), ("layers.3.act", "backward"))
        self.assertIn('model.get_submodule("layers.3.act")', report["workaround"]["lines"][0])
        self.assertEqual((finding["op_count"], finding["has_real_values"]), (1, False))
        self.assertNotIn("Blocks", (self.folder / "out/repro.py").read_text())
        self.assert_repro_fails_alone(self.folder / "out")

    def test_an_error_that_half_precision_hides_in_a_program_is_reduced_in_float32(self):
        script = self.training(
            "layer, backend = nn.GELU('tanh'), scaling(nn.functional.gelu, forward=1.01)"
        )
        finding = self.json("check", script, "--reduce", "--out=out", status=1)["finding"]
        self.assertEqual((finding["op_count"], finding["has_real_values"]), (1, False))
        self.assertNotIn("bfloat16", (self.folder / "out/repro.py").read_text())
        self.assert_repro_fails_alone(self.folder / "out")

    def test_a_repro_says_so_if_it_needs_the_users_values(self):
        script = self.write(
            "script.py",
            """
            import torch
            def backend(graph, _):
                return lambda x: [t + (x == 1234.5) for t in graph(x)]
            x = torch.tensor([0.25, 1234.5, 3.0])
            torch.compile(lambda x: x.sin(), backend=backend)(x)
            """,
        )
        words = self.gradiff("check", script, "--reduce", status=1).stdout
        folder = self.folder / "gradiff-reduced/script"
        for text in (words, *((folder / name).read_text() for name in ("repro.py", "case.prog"))):
            self.assertIn("your own weights", text)
        self.assert_repro_fails_alone(folder)

    def test_a_bug_in_dynamo_gets_its_frame_in_place_of_a_repro(self):
        script = self.write(
            "script.py",
            """
            import torch
            def shift(x):
                return x + torch.compiler.is_compiling()
            torch.compile(shift, backend="aot_eager")(torch.ones(2))
            """,
        )
        report = self.json("check", script, "--reduce", status=1)
        self.assertRegex(report["finding"]["error"], r"in Dynamo.*shift, at .*script\.py:4")

    def test_an_interrupted_check_says_what_it_knows(self):
        script = self.training(
            """
            import pathlib, time
            def backend(graph, inputs):
                # Only a piece of the model has so few nodes, so the search is under way by now.
                if len(graph.graph.nodes) < 10:
                    pathlib.Path("waiting").touch()
                    time.sleep(300)
                return scaling(nn.functional.silu, forward=50)(graph, inputs)
            layer = nn.SiLU()
            """
        )
        with subprocess.Popen(
            [GRADIFF, "check", "--json", script], cwd=self.folder, stdout=subprocess.PIPE
        ) as process:
            wait_until(lambda: (self.folder / "waiting").exists() or process.poll() is not None)
            process.send_signal(signal.SIGINT)
            report = json.load(process.stdout)
        self.assertEqual((process.returncode, report["verdict"]), (130, "inconclusive"))
        self.assertRegex(report["notes"][-1], "during: confirming silu .* is far from eager")

    def test_a_custom_op_is_named_with_its_faulty_part(self):
        for part, line, fake, factor in [
            ("fake kernel", 5, "torch.empty_like(x)", 3),
            ("backward", 8, "x.new_empty(x.shape)", 2),
        ]:
            with self.subTest(part):
                script = self.write("script.py", CUSTOM_OP.format(fake=fake, factor=factor))
                report = self.json("check", script, status=1)
                self.assertEqual(report["origin"]["line"], line)
                self.assertIn(f"the {part} of your op ours::cube", report["explanation"][-1])

    def test_a_models_noise_does_not_excuse_a_later_call_of_another_function(self):
        script = self.training(
            """
            layer, backend = nn.SiLU(), "aot_eager_decomp_partition"
            total = torch.ones(8)
            def stale(graph, _):
                results = []
                return lambda *inputs: (results.append(graph(*inputs)), results[0])[1]
            average = torch.compile(lambda total: total * 1.0001, backend=stale)
            for _ in range(2):
                total = average(total)
            """
        )
        self.assertIn("(call 2)", self.json("check", script, status=1)["tensor"])

    def test_out_needs_reduce(self):
        result = self.gradiff("check", self.write("a.py", ""), "--out=x", status=2)
        self.assertIn("needs --reduce", result.stderr)


if __name__ == "__main__":
    unittest.main()
