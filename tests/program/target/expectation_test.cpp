#include "program/target/expectation.h"

#include <gtest/gtest.h>

#include "programs.h"

namespace gradiff {
namespace {

TEST(RegressionGuard, ExpectsAgreementOnlyOnceTheDivergenceHasEnded) {
  Program program = program_of(R"(
expect(diverge, backend=inductor, device=cpu, since="2.14", before="2.16", cause="a")
expect(any))");
  program.expectations = with_regression_guard(program.expectations);
  EXPECT_EQ(expectation_for(program, {"inductor"}, "2.11.0").verdict, "any");
  EXPECT_EQ(expectation_for(program, {"inductor"}, "2.15.1").verdict, "diverge");
  EXPECT_EQ(expectation_for(program, {"inductor"}, "2.16.0.dev1").verdict, "agree");
  EXPECT_EQ(expectation_for(program, {"inductor"}, "3.0").verdict, "agree");
  EXPECT_EQ(expectation_for(program, {"eager"}, "3.0").verdict, "any");
  EXPECT_EQ(with_regression_guard(program.expectations), program.expectations);
}

}  // namespace
}  // namespace gradiff
