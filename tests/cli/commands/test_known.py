"""The catalogue names the bugs that gradiff has found, and hides no others."""

import json
import subprocess
import sys
import unittest

from support import ROOT, CommandTest

CATALOGUE = ROOT / "corpus" / "findings"
UNFOLD = CATALOGUE / "unfold_write_zeroes_gaps.prog"
HARDSIGMOID = CATALOGUE / "hardsigmoid_float64_gradient.prog"


class Listing(CommandTest):
    def test_lists_and_shows_entries(self):
        self.assertIn("unfold-write-zeroes-gaps", self.gradiff("known", status=0).stdout)
        shown = self.gradiff("known", "unfold-write-zeroes-gaps", status=0).stdout
        self.assertIn("issues/198102", shown)
        self.assertIn("unfold(", shown)
        self.assertIn("did you mean", self.gradiff("known", "zeros-for-nine", status=2).stderr)

    def test_the_manual_has_the_same_entries(self):
        script = ROOT / "scripts" / "update_findings.py"
        result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)


class Matching(CommandTest):
    def causes(self, program, *options):
        lines = [line for line in program.splitlines() if not line.startswith(("#", "expect"))]
        case = self.write("case.prog", "\n".join([*lines, "expect(diverge)"]))
        (result,) = self.json("replay", case, *options, status=0)["cases"]
        return result["causes"]

    def causes_once_reduced(self, case):
        self.gradiff("reduce", case, "--backend=eager", "--out=out", status=0)
        return json.loads((self.folder / "out" / "finding.json").read_text())["causes"]

    def test_a_campaign_counts_all_hits_of_an_entry_as_one_known_finding(self):
        (self.folder / "seeds").mkdir()
        for number, write in enumerate(["mul_(t, 2)", "add_(t, 3)", "neg_(t)"]):
            self.write(f"seeds/{number}.prog", UNFOLD.read_text().replace("mul_(t, 2)", write))
        options = ("--corpus=seeds", "--runs=3", "--jobs=1", "--seed=1", "--fail-on=new")
        (finding,) = self.json("fuzz", *options, status=0)["findings"]
        self.assertEqual((finding["state"], finding["hits"]), ("known", 3))
        self.assertEqual(finding["causes"], ["unfold-write-zeroes-gaps"])
        self.assertIn("198102", finding["link"])
        self.assertIn("2.16.0", finding["seen_in"])

        shown = self.gradiff("triage", "gradiff-out", "--show", finding["id"], status=0).stdout
        self.assertIn(f"{finding['python']} gradiff-out/findings/{finding['id']}/repro.py", shown)
        self.gradiff("triage", "gradiff-out", "--html=page.html", status=0)
        page = (self.folder / "page.html").read_text()
        data = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
        self.assertEqual(data["runs"][0]["tested"]["backends"], ["aot_eager"])
        if sys.version_info >= (3, 12):
            reach = {each["file"]: each for each in data["reach"]["files"]}
            self.assertGreater(reach["torch/_dynamo/output_graph.py"]["reached"], 100)

    def test_an_exception_that_follows_from_an_entry_is_a_hit_of_it(self):
        (self.folder / "seeds").mkdir()
        self.write(
            "seeds/case.prog",
            """
            gradiff 1
            x = tensor(f32, [], ones, requires_grad)
            def f(a) compile {
              u = sin(a)
              v = cos(u)
              return u, v
            }
            first, second = f(x)
            gradient = grad(second, [first], allow_unused)
            requires_grad_(gradient, true)
            """,
        )
        seed = (self.folder / "seeds" / "case.prog").read_text()
        self.write("seeds/strict.prog", seed.split(", allow_unused")[0] + ")\n")
        options = ("--corpus=seeds", "--runs=2", "--jobs=1", "--seed=1", "--fail-on=new")
        (finding,) = self.json("fuzz", *options, status=0)["findings"]
        self.assertEqual(finding["hits"], 2)
        self.assertEqual(finding["causes"], ["grad-between-outputs"])

    def test_what_follows_from_a_changed_grad_mode_is_a_hit_of_its_cause(self):
        (self.folder / "seeds").mkdir()
        program = """
            gradiff 1
            x = tensor(f32, [2], ones)
            too_large = literal(i64, [2], [9, 9])
            w = tensor(f32, [2], ones, requires_grad)
            def f(a, b) compile {
              no_grad {
                u = index(a, -1, b)
              }
              return u
            }
            try {
              y = f(x, too_large)
            }
            z = clone(w)
            """
        self.write("seeds/silent.prog", program)
        self.write("seeds/raising.prog", program + "backward(z, gradient=x)")
        options = ("--corpus=seeds", "--runs=2", "--jobs=1", "--seed=1", "--fail-on=new")
        (finding,) = self.json("fuzz", "--backend=eager", *options, status=0)["findings"]
        self.assertEqual((finding["causes"], finding["hits"]), (["state-after-error"], 2))

    def test_a_cure_that_runs_into_another_bug_is_tried_again_on_a_smaller_program(self):
        # The cure for the late hook makes `g` compile again, which the autocasts then break.
        case = self.write(
            "case.prog",
            """
            gradiff 1
            x = tensor(f32, [2], ones)
            w = tensor(f32, [2], ones, requires_grad)
            def f(a) module {
              return w
            }
            def g(a) compile {
              autocast(bf16, manual) {
                autocast(bf16, cache_enabled=false) {
                  autocast(off, manual) {
                    u = f(a)
                  }
                }
              }
              return u
            }
            def h(a) {
              return x
            }
            first = g(x)
            module_hook(f, h, backward_pre)
            second = g(x)
            backward(first, gradient=x)
            """,
        )
        self.assertEqual(self.causes_once_reduced(case), ["late-module-hook"])

    def test_a_cure_that_uncovers_a_wrong_gradient_is_tried_again_on_a_smaller_program(self):
        # Without `use_reentrant`, the checkpoint draws another mask when it recomputes.
        case = self.write(
            "case.prog",
            """
            gradiff 1
            x = tensor(f32, [1], ones, requires_grad)
            y = tensor(f32, [2], ones)
            z = tensor(f32, [2], ones)
            def f(a, b, c) checkpoint(use_reentrant) {
              u = clone(b)
              v = dropout(c, 0.5)
              p = mul(a, v)
              return p, u
            }
            def g(a, b, c) compile {
              u, v = f(a, b, c)
              return u, v
            }
            first, second = g(x, y, z)
            backward(first, gradient=y)
            """,
        )
        self.assertEqual(self.causes_once_reduced(case), ["reentrant-checkpoint"])

    def test_a_cure_may_leave_nothing_to_compile_in_a_program_without_ops(self):
        program = """
            gradiff 1
            x = tensor(f32, [2], ones, requires_grad)
            y = tensor(f32, [2], ones)
            def f(a, b) compile {
              autocast(off, manual) {
                retain_grad(a)
              }
              return b
            }
            out = f(x, y)
            """
        self.assertEqual(self.causes(program), ["manual-autocast"])

    def test_an_equivalent_option_counts_as_used(self):
        program = """
            gradiff 1
            x = tensor(f32, [], ones, requires_grad)
            y = tensor(f32, [], ones, requires_grad)
            def f(a, b) compile {
              u = sin(a)
              v = clone(b)
              return u, v
            }
            first, second = f(x, y)
            retain_grad(second)
            loss = mul(first, second)
            backward(loss, inputs=[x])
            """
        self.assertEqual(self.causes(program), ["hook-outside-requested-gradient-runs"])

    def test_an_error_that_is_missing_for_a_used_result_too_is_not_blamed_on_an_unused_op(self):
        program = """
            gradiff 1
            x = tensor(f32, [], ones)
            q = literal(f32, [2], [-0.7, -0.8])
            def f(a, b) compile {
              u = torch.quantile(a, b) -> f32[2]
              v = sin(a)
              return v
            }
            out = f(x, q)
            """
        self.assertEqual(self.causes(program, "--ignore-known=quantile-range-unchecked"), [])

    def test_an_ignored_entry_is_new(self):
        self.assertEqual(self.causes(UNFOLD.read_text()), ["unfold-write-zeroes-gaps"])
        ignored = "--ignore-known=unfold-write-zeroes-gaps"
        self.assertEqual(self.causes(UNFOLD.read_text(), ignored), [])

    def test_an_entry_stops_applying_once_its_repro_agrees(self):
        # The windows of this repro leave no gaps, so it agrees, as it would after a fix.
        fixed = UNFOLD.read_text().replace("unfold(a, 0, 1, 2)", "unfold(a, 0, 1, 1)")
        entry = self.write(UNFOLD.name, fixed)
        self.assertEqual(self.causes(UNFOLD.read_text(), "--known", entry), [])

    def test_ops_in_a_group_that_an_entry_names_do_not_count_against_it(self):
        program = """
            gradiff 1
            x = tensor(f32, [4, 2, 4, 4], ones, layout=channels_last)
            y = tensor(f32, [4], ones)
            def f(a, b) compile {
              u = mul(a, 2)
              v = movedim(u, -1, 1)
              assign_at(v, 2, -1, b)
              p = slice(u, 3, 3, 4, 1)
              return p, v
            }
            out, out2 = f(x, y)
        """
        self.assertEqual(
            self.causes(program, "--backend=inductor"), ["views-of-written-intermediate-are-copies"]
        )

    def test_an_op_that_is_blamed_counts_as_used(self):
        # Inductor computes the norm with `var_mean`, whose infinite variance makes the result zero.
        case = self.write(
            "case.prog",
            """
            gradiff 1
            x = tensor(f32, [4, 4], normal, seed=1, scale=1e+19, layout=transposed)
            def f(a) compile {
              u = batch_norm(a, training)
              return u
            }
            out = f(x)
            """,
        )
        self.gradiff("reduce", case, "--backend=inductor", "--out=reduced", "--jobs=1", status=0)
        finding = json.loads((self.folder / "reduced" / "finding.json").read_text())
        self.assertIn("batch_norm", (self.folder / "reduced" / "case.prog").read_text())
        self.assertEqual(finding["causes"], ["std-mean-underflow"])

    def test_an_exception_that_is_cured_matches_in_a_large_program(self):
        ops = ["erf", "cosh", "atan", "expm1", "silu", "softplus", "mish", "asinh"]
        chain = "".join(f"  q{i + 1} = {op}(q{i})\n" for i, op in enumerate(ops))
        program = (CATALOGUE / "unbind_stack_to_slices_fails.prog").read_text()
        program = program.replace("q = ", "q0 = ").replace("  return q", chain + "  return q8")
        self.assertEqual(
            self.causes(program, "--backend=inductor"), ["unbind-stack-to-slices-reorders"]
        )

    def test_an_entry_needs_its_cure_to_work(self):
        backend = "--backend=aot_eager_decomp_partition"
        self.assertEqual(
            self.causes(HARDSIGMOID.read_text(), backend), ["hardsigmoid-float64-gradient"]
        )
        other_part = HARDSIGMOID.read_text().replace(
            "aten.hardsigmoid_backward", "aten.hardsigmoid"
        )
        entry = self.write(HARDSIGMOID.name, other_part)
        self.assertEqual(self.causes(HARDSIGMOID.read_text(), backend, "--known", entry), [])


if __name__ == "__main__":
    unittest.main()
