// On the native engines, with planted faults.
#include "triage/investigate.h"

#include <gtest/gtest.h>

#include "programs.h"
#include "runtime/native/engine.h"

namespace gradiff {
namespace {

Finding investigated(const std::string& faults, const Program& program, bool seeks_source) {
  std::vector<Target> targets{
      {.backend = "native", .settings = {{std::string(kPlantSetting), faults}}}};
  Engines engines({.torch = {.device = Device::kCpu}}, targets);
  const std::unique_ptr<Engine> engine = engines.pool().make_engine();
  return std::get<Case>(investigate(engines, {&engine, 1}, program, targets[0],
                                    {.seeks_source = seeks_source}))
      .finding;
}

TEST(Investigation, FollowsASymptomToItsSourceOnlyWhenAsked) {
  const Program program = program_of(R"(
x = tensor(f16, [8], normal, seed=1)
def f(a) compile {
  b = to(a, f64)
  c = exp(b)
  d = sum(c, dtype=f32)
  return d
}
y = f(x))");
  EXPECT_EQ(investigated("dropped_cast", program, false).kind, "value");
  EXPECT_EQ(investigated("dropped_cast", program, true).title,
            "(planted) a result has another dtype: to");
}

TEST(Investigation, DropsAutocastScopesThatOnlyGoTogether) {
  const Program program = program_of(R"(
x = tensor(f32, [8], normal, seed=1, requires_grad)
def f(a) compile {
  b = mul(a, a)
  return b
}
autocast(f16) {
  y = f(x)
}
autocast(f16) {
  backward(y, x)
})");
  EXPECT_EQ(investigated("lost_accumulation", program, false).title, "(planted) wrong gradient");
}

}  // namespace
}  // namespace gradiff
