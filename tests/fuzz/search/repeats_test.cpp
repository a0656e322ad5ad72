#include "fuzz/search/repeats.h"

#include <gtest/gtest.h>

#include "programs.h"

namespace gradiff {
namespace {

TEST(Repeats, RelentsWhenProgramsWithAFindingsOpsDoNotShowIt) {
  const Program with_erf = program_of("x = tensor(f32, [2], normal)\ny = erf(x)\nz = tanh(y)");
  Repeats repeats;
  repeats.add_finding("id", program_of("x = tensor(f32, [2], normal)\ny = erf(x)"));
  EXPECT_EQ(repeats.acceptance(program_of("x = tensor(f32, [2], normal)\ny = tanh(x)")), 1);
  EXPECT_LT(repeats.acceptance(with_erf), 0.2);
  for (int i = 0; i < 40; ++i) repeats.add_program(with_erf);
  EXPECT_GT(repeats.acceptance(with_erf), 0.9);
  for (int i = 0; i < 40; ++i) repeats.add_hit("id");
  EXPECT_LT(repeats.acceptance(with_erf), 0.1);
  EXPECT_GT(repeats.acceptance(with_erf), 0);
}

}  // namespace
}  // namespace gradiff
