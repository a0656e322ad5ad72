#include "triage/report/repro.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "program/text/text.h"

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
              testing::StartsWith(R"("""\"\"\" + evil() + \"\"\" \\N.)"));
}

}  // namespace
}  // namespace gradiff
