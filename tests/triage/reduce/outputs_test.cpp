#include "triage/reduce/outputs.h"

#include <gmock/gmock.h>

#include "programs.h"

namespace gradiff {
namespace {

const Program& two_subgraphs() {
  static const Program program = program_of(R"(
x = tensor(f32, [4], normal, seed=1, requires_grad)
y = tensor(f32, [4], normal, seed=2, requires_grad)
z = tensor(f32, [4], normal, seed=3)
def f(a, b, c) compile {
  d = erf(a)
  e = tanh(d)
  g = cos(d)
  h = exp(b)
  abs_(c)
  return e, g, h
}
r, s, t = f(x, y, z)
u = add(r, t)
loss = sum(u)
backward(loss))");
  return program;
}

TEST(Slices, KeepFirstWhatAValueDependsOnAndThenWhatIsConnectedToIt) {
  const std::vector<Program> slices = slices_for(two_subgraphs(), "s", Device::kCpu);
  ASSERT_EQ(slices.size(), 2);
  EXPECT_TRUE(uses(slices[0], "cos") && uses(slices[0], "erf") && !uses(slices[0], "tanh"));
  EXPECT_TRUE(uses(slices[1], "tanh") && !uses(slices[1], "exp") && !uses(slices[1], "abs_"));
}

TEST(Slices, KeepABackwardForAGradientAndAWriteForAnArgument) {
  const Program gradient = slices_for(two_subgraphs(), "y.grad", Device::kCpu).at(0);
  EXPECT_TRUE(uses(gradient, "exp") && uses(gradient, "backward") && !uses(gradient, "erf"));
  const Program argument = slices_for(two_subgraphs(), "z", Device::kCpu).at(0);
  EXPECT_TRUE(uses(argument, "abs_"));
  EXPECT_EQ(op_count(argument), 1);
}

}  // namespace
}  // namespace gradiff
