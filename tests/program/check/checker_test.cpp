#include "program/check/checker.h"

#include <gtest/gtest.h>

#include "program/check/assumption.h"
#include "program/target/expectation.h"
#include "programs.h"

namespace gradiff {
namespace {

const std::string kInputs =
    "x = tensor(f32, [4, 4], normal, requires_grad)\nh = tensor(f16, [4, 4], normal)\n";

DType dtype_of_y(const std::string& statements, Device device = Device::kCpu) {
  const Program program = program_of(kInputs + statements);
  return check(program, device, Strictness::kLenient).tensor("y").dtype;
}

TEST(Checker, FollowsEachDevicesAutocastPolicy) {
  EXPECT_EQ(dtype_of_y("autocast(inherit) {\ny = mm(x, h)\n}"), DType::kBF16);
  EXPECT_EQ(dtype_of_y("autocast(inherit) {\ny = mm(x, h)\n}", Device::kCuda), DType::kF16);
  EXPECT_EQ(dtype_of_y("autocast(f16) {\ny = exp(h)\n}"), DType::kF16);
  EXPECT_EQ(dtype_of_y("autocast(f16) {\ny = exp(h)\n}", Device::kCuda), DType::kF32);
  EXPECT_EQ(
      dtype_of_y("autocast(f16) {\nautocast(off) {\nautocast(inherit) {\ny = mm(x, x)\n}\n}\n}"),
      DType::kF16);
}

TEST(Checker, PromotesAsPyTorchDoes) {
  EXPECT_EQ(dtype_of_y("s = sum(x)\ny = add(h, s)"), DType::kF16);
  EXPECT_EQ(dtype_of_y("b = to(x, bf16)\ny = add(h, b)"), DType::kF32);
  EXPECT_EQ(dtype_of_y("m = gt(x, 0)\ny = mul(m, 2)"), DType::kI64);
  EXPECT_EQ(dtype_of_y("m = gt(x, 0)\ny = mul(m, 0.5)"), DType::kF32);
}

TEST(Checker, RefusesHazardsOnlyWhenStrict) {
  for (const char* hazard : {"mul_(x, 2)", "y = exp(x)\nadd_(y, 1)\nloss = sum(y)\nbackward(loss)",
                             "y = exp(x)\nloss = sum(y)\nbackward(loss)\nbackward(loss)",
                             "loss = sum(h)\nbackward(loss)",
                             R"(i = tensor(i64, [3], integers, high=4)
                                s = tensor(f16, [3, 4], ones)
                                y = index_copy(h, 0, i, s))",
                             R"(s = tensor(f32, [4], ones)
                                y = batch_norm(x, running_mean=s, running_var=s, training))",
                             "def f() compile(fullgraph) {\ngraph_break()\n}\nf()"}) {
    const Program program = program_of(kInputs + hazard);
    EXPECT_TRUE(passes(program, Device::kCpu, Strictness::kLenient)) << hazard;
    EXPECT_FALSE(passes(program, Device::kCpu, Strictness::kStrict)) << hazard;
  }
}

Value assumption_of(const Program& program) {
  return (*program.functions[0].wrapper(Trait::kCompiles))["backward_autocast"];
}

TEST(Assumption, IsMadeTrueByWhereBackwardRuns) {
  Program program = parse(kFloat32Region);
  EXPECT_EQ(assumption_of(with_true_assumptions(program, Device::kCpu)), Value("off"));
  Statement scope = make("autocast", {"f16"});
  scope.body = {program.main.back()};
  program.main.back() = scope;
  EXPECT_EQ(assumption_of(with_true_assumptions(program, Device::kCpu)), Value(Value::List{"f16"}));
}

TEST(Assumption, MayComeFromAnOverriddenScopeAfterAGraphBreak) {
  const Program program = program_of(kInputs + R"(
def f(a) compile {
  autocast(bf16) {
    graph_break()
    autocast(off) {
      b = mm(a, a)
    }
  }
  return b
}
y = f(x)
backward(y, x))");
  EXPECT_FALSE(backward_truths(check(program)).at("f").matches_forward);
}

TEST(Expectation, IsTheFirstLineThatCoversTheRun) {
  const Program program = program_of(
      "expect(diverge, backend=inductor, before=\"2.10\")\nexpect(any, "
      "device=cuda)\nexpect(invalid, since=\"2.14.1\")");
  EXPECT_EQ(expectation_for(program, {"inductor"}, "2.9.1+cpu").verdict, "diverge");
  EXPECT_EQ(expectation_for(program, {"inductor"}, "2.10.0.dev20251001").verdict, "agree");
  EXPECT_EQ(expectation_for(program, {"eager", Device::kCuda}, "2.9.1").verdict, "any");
  EXPECT_EQ(expectation_for(program, {"eager"}, "2.14.0").verdict, "agree");
  EXPECT_EQ(expectation_for(program, {"eager"}, "2.14.1+cu130").verdict, "invalid");
}

}  // namespace
}  // namespace gradiff
