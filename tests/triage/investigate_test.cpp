// These tests run the whole triage pipeline on the native engines, with planted faults.
#include "triage/investigate.h"

#include <gtest/gtest.h>

#include "programs.h"
#include "runtime/native/engine.h"
#include "support/interrupt.h"

namespace gradiff {
namespace {

Investigation investigate_planted(const std::string& faults, const Program& program,
                                  const InvestigationOptions& options) {
  std::vector<Target> targets{
      {.backend = "native", .settings = {{std::string(kPlantSetting), faults}}}};
  Engines engines({.torch = {.device = Device::kCpu}}, targets);
  const std::unique_ptr<Engine> engine = engines.pool().make_engine();
  return investigate(engines, {&engine, 1}, program, targets[0], options);
}

Finding investigated(const std::string& faults, const Program& program, bool seeks_source) {
  return std::get<Case>(
             investigate_planted(faults, program, {.reduction = {.seeks_source = seeks_source}}))
      .finding;
}

Program with_a_cast() {
  return program_of(R"(
x = tensor(f16, [8], normal, seed=1)
def f(a) compile {
  b = to(a, f64)
  c = exp(b)
  d = sum(c, dtype=f32)
  return d
}
y = f(x))");
}

TEST(Investigation, FollowsASymptomToItsSourceOnlyWhenAsked) {
  EXPECT_EQ(investigated("dropped_cast", with_a_cast(), false).kind, "value");
  EXPECT_EQ(investigated("dropped_cast", with_a_cast(), true).signature,
            "(planted) a result has another dtype: to from native");
}

TEST(Investigation, CallsAProgramThatDoesNotDivergeFlaky) {
  const Investigation result = investigate_planted("dropped_bias", with_a_cast(), {});
  EXPECT_TRUE(std::get<Flaky>(result).judgement.agrees());
}

TEST(Investigation, StopsReducingAtTheIdOfAStoredFinding) {
  const std::string id = investigated("dropped_cast", with_a_cast(), false).id;
  const auto duplicate_of = [&](const Diverging&, const Target&, const std::string& each) {
    return each == id ? id : "";
  };
  const Investigation result = investigate_planted("dropped_cast", with_a_cast(),
                                                   {.reduction = {.duplicate_of = duplicate_of}});
  EXPECT_EQ(std::get<Duplicate>(result).id, id);
}

TEST(Investigation, HandsBackAnInterruptedReductionOnlyWhenAsked) {
  InvestigationOptions options{.reduction = {.on_progress = [](int) { throw Interrupted(); }}};
  EXPECT_FALSE(
      std::get<Case>(investigate_planted("dropped_cast", with_a_cast(), options)).finding.reduced);
  options.keeps_unfinished = false;
  EXPECT_EQ(
      std::get<Unfinished>(investigate_planted("dropped_cast", with_a_cast(), options)).smallest,
      with_a_cast());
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
  EXPECT_EQ(investigated("lost_accumulation", program, false).signature,
            "(planted) wrong gradient from native");
}

}  // namespace
}  // namespace gradiff
