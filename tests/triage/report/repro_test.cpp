#include "triage/report/repro.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "program/text/text.h"
#include "triage/report/short_names.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

TEST(Repro, ReadsTheAutocastStateOfTheDeviceThatItPicks) {
  const Program program = parse("gradiff 1\nx = tensor(f32, [2], normal, seed=1)\ny = sin(x)\n");
  const Divergence leak{
      DivergenceKind::kState, {}, "", 0, witness::State{R"(torch.is_autocast_enabled("cpu"))"}};
  const Explanation explanation{{Verdict::kDiverge, "autocast is left on", leak}};
  EXPECT_THAT(write_repro(program, {"inductor_triton"}, explanation, {}),
              HasSubstr("return torch.is_autocast_enabled(device)"));
  EXPECT_THAT(write_repro(program, {"inductor"}, explanation, {}),
              HasSubstr(R"(return torch.is_autocast_enabled("cpu"))"));
}

TEST(Repro, KeepsAnExceptionsTextInsideTheDocstring) {
  const Program program = parse("gradiff 1\ndef f() compile {\ny = ones([2], f32)\n}\nf()");
  const Explanation explanation{
      {Verdict::kDiverge, R"(""" + evil() + """ \N)", Divergence{DivergenceKind::kException}},
      "eager"};
  EXPECT_THAT(write_repro(program, {}, explanation, {}),
              HasSubstr("\n"
                        R"(\"\"\" + evil() + \"\"\" \\N.)"));
}

TEST(Repro, CarriesTritonsInterpreterOnlyIfNoSimplerBackendShowsTheBug) {
  const Program program = parse("gradiff 1\ndef f() compile {\ny = ones([2], f32)\n}\nf()");
  Explanation explanation{{Verdict::kDiverge, "", Divergence{DivergenceKind::kException}}, "eager"};
  EXPECT_THAT(write_repro(program, {"inductor_triton"}, explanation, {}),
              testing::Not(HasSubstr("triton_on_cpu")));
  explanation.first_backend = "inductor_triton";
  EXPECT_THAT(write_repro(program, {"inductor_triton"}, explanation, {}),
              HasSubstr("triton_on_cpu"));
}

TEST(Repro, HasShortNamesAndPlainLiterals) {
  Program program = parse(R"(gradiff 1
x0 = literal(bf16, [2, 1], [0.5, 0.3], requires_grad)
x1 = tensor(bf16, [2, 1], ones)
def f0(p0) compile {
  t0 = sin(p0)
  return t0
}
t1 = f0(x0)
backward(t1, gradient=x1))");
  give_short_names(program);
  const Divergence wrong{DivergenceKind::kGradient, {}, "x.grad", 0, witness::Element{{0, 0}, 0}};
  EXPECT_THAT(write_repro(program, {}, {{Verdict::kDiverge, "", wrong}, "aot_eager"}, {}),
              HasSubstr(R"(
def f(a):
    return torch.sin(a)

def run():
    x = torch.tensor([[0.5], [0.3]], dtype=torch.bfloat16, requires_grad=True)
    dy = torch.ones(2, 1, dtype=torch.bfloat16)
    out = f(x)
    out.backward(dy)
    return x.grad
)"));
}

}  // namespace
}  // namespace gradiff
