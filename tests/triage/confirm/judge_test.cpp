#include "triage/confirm/judge.h"

#include <gmock/gmock.h>

#include <cmath>

#include "fake_trial.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

class Judge : public testing::Test {
 protected:
  Judgement judged() { return judge(trial, trial.eager, trial.compiled); }
  void expect_divergence(DivergenceKind kind, const std::string& reason) {
    const Judgement judgement = judged();
    ASSERT_TRUE(judgement.diverges()) << judgement.reason;
    EXPECT_EQ(judgement.divergence->kind, kind);
    EXPECT_THAT(judgement.reason, HasSubstr(reason));
  }

  FakeTrial trial;
  Step& compiled = trial.compiled.steps[0];
};

TEST_F(Judge, AgreesOnEqualBitsWithoutAFloat64Run) {
  EXPECT_EQ(judged().verdict, Verdict::kAgree);
  EXPECT_EQ(trial.float64_runs, 0);
}

TEST_F(Judge, NeedsFewRunsForRounding) {
  compiled.tensors[0] = observed("y", {1.000001, 2});
  EXPECT_EQ(judged().verdict, Verdict::kRounding);
  EXPECT_EQ(trial.float64_runs, 9);
}

TEST_F(Judge, NeedsManyRunsForADivergence) {
  compiled.tensors[1] = observed("x.grad", {3, 4.001}, Role::kGradient);
  expect_divergence(DivergenceKind::kGradient,
                    "x.grad at line 3 is outside the rounding envelope in 1 of 2");
  EXPECT_EQ(trial.float64_runs, 129);
}

TEST_F(Judge, TakesNansAmongZerosForTheZerosThatTheyCameFrom) {
  trial.eager.steps[0].tensors[1].array.reset();
  compiled.tensors[1] = observed("x.grad", {-0.0, std::nan("")}, Role::kGradient);
  expect_divergence(DivergenceKind::kStructure, "is all zeros");
  compiled.tensors[1] = observed("x.grad", {1, std::nan("")}, Role::kGradient);
  expect_divergence(DivergenceKind::kStructure, "is a tensor");
}

TEST_F(Judge, CannotTellWhenEagerDisagreesWithItself) {
  compiled.tensors[0] = observed("y", {5, 2});
  trial.eager_again = one_step({observed("y", {7, 2})});
  EXPECT_EQ(judged().verdict, Verdict::kInconclusive);
  EXPECT_THAT(judged().reason, HasSubstr("two eager runs"));
}

TEST_F(Judge, StillTellsWhenEagerVariesWithinTheEnvelope) {
  compiled.tensors[0] = observed("y", {5, 2});
  trial.eager_again = one_step({observed("y", {1.0000001, 2})});
  expect_divergence(DivergenceKind::kValue, "y at line 3");
}

TEST_F(Judge, CannotTellWithoutFloat64OrWithOtherRandomNumbers) {
  compiled.tensors[0] = observed("y", {5, 2});
  compiled.random_state = "other";
  EXPECT_THAT(judged().reason, HasSubstr("other random numbers"));
  trial.float64_failure = Failure{.message = "no such kernel"};
  EXPECT_EQ(judged().verdict, Verdict::kInconclusive);
  EXPECT_THAT(judged().reason, HasSubstr("no such kernel"));
}

TEST_F(Judge, DoesNotLetUncompiledCodeAgree) {
  trial.compiled.calls_without_graph = 1;
  EXPECT_EQ(judged().verdict, Verdict::kNotCompiled);
}

TEST_F(Judge, CallsAFailureOnOneSideADivergenceAndOnBothInvalid) {
  trial.compiled.steps[0] = {"the program", 0, Failure{Failure::Kind::kCrash, "SIGSEGV"}};
  expect_divergence(DivergenceKind::kCrash, "only the compiled run dies with SIGSEGV");
  trial.eager.steps[0] = trial.compiled.steps[0];
  EXPECT_EQ(judged().verdict, Verdict::kInvalid);
}

TEST_F(Judge, CallsACrashADivergenceEvenIfTheOtherSideRaises) {
  trial.eager.steps[0] = {"the program", 0, Failure{.type = "IndexError"}};
  trial.compiled.steps[0] = {"the program", 0, Failure{Failure::Kind::kCrash, "SIGSEGV"}};
  expect_divergence(DivergenceKind::kCrash, "dies with SIGSEGV; eager raises IndexError");
  std::swap(trial.eager, trial.compiled);
  expect_divergence(DivergenceKind::kCrash, "only eager dies with SIGSEGV");
}

TEST_F(Judge, NamesAnOpThatTheRunsCannotFollowInsteadOfGuessing) {
  trial.unfollowed_op = "aten.view.dtype";
  compiled.tensors[0] = observed("y", {1.000001, 2});
  EXPECT_EQ(judged().verdict, Verdict::kRounding);
  compiled.tensors[0] = observed("y", {5, 2});
  EXPECT_EQ(judged().verdict, Verdict::kInconclusive);
  EXPECT_THAT(judged().reason, HasSubstr("cannot follow aten.view.dtype"));
}

TEST_F(Judge, CallsEachSideByItsOwnName) {
  trial.compiled.side_name = "native";
  compiled.tensors[0].dtype = "float16";
  expect_divergence(DivergenceKind::kStructure, "is float32 in eager, but float16 in native");
}

TEST_F(Judge, TakesARefusalUnderFullgraphForNoBug) {
  compiled.failure = Failure{.type = "Unsupported", .declined = true};
  EXPECT_EQ(judged().verdict, Verdict::kNotCompiled);
}

TEST_F(Judge, ComparesStructureBeforeValues) {
  compiled.tensors[1].array.reset();
  expect_divergence(DivergenceKind::kStructure, "is None when compiled");
  compiled.tensors[0].aliases = "x";
  expect_divergence(DivergenceKind::kStructure, "shares memory with x when compiled");
  compiled.tensors[0].requires_grad = true;
  expect_divergence(DivergenceKind::kStructure, "does not require grad in eager");
  compiled.tensors[0].dtype = "float16";
  expect_divergence(DivergenceKind::kStructure, "is float32 in eager, but float16 when compiled");
  trial.eager.steps[0].state = {{"grad mode", "", "True"}};
  compiled.state = {{"grad mode", "", "False"}};
  expect_divergence(DivergenceKind::kState, "grad mode is True in eager");
}

}  // namespace
}  // namespace gradiff
