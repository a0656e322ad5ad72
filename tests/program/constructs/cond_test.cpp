#include <gmock/gmock.h>

#include "generators/generate.h"
#include "generators/mutate.h"
#include "program/check/checker.h"
#include "program/python/lifter.h"
#include "programs.h"
#include "support/text.h"
#include "triage/identify/program_terms.h"
#include "triage/reduce/reducer.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

const std::string kBranching = R"(gradiff 1
x = tensor(f32, [4, 8], normal, seed=1, requires_grad)
w = tensor(f32, [4, 8], normal, seed=2)
s = tensor(f32, [], normal, seed=3)

def left(a, b) {
  c = tanh(a)
  d = erf(c)
  return d
}

def right(a, b) {
  c = mul(a, b)
  return c
}

def f(a, b, t) compile {
  p = gt(t, 0)
  h = exp(a)
  y = cond(p, left, right, [h, b])
  z = relu(y)
  return z
}

out = f(x, w, s)
backward(out, gradient=w)
)";

std::string error_after_replacing(std::string_view from, std::string_view to) {
  try {
    check(parse(replace_all(kBranching, from, to)), Device::kCpu, Strictness::kStrict);
  } catch (const ProgramError& error) {
    return error.what();
  }
  return "";
}

Program reduced_while(const StillFails& still_fails) {
  return reduce(parse(kBranching), Device::kCpu, {still_fails}).program;
}

TEST(Cond, PrintsAsItWasWrittenAndLiftsToTorchCond) {
  const Program program = parse(kBranching);
  EXPECT_EQ(print(program), kBranching);
  const std::string python = lift(program, {}).definitions;
  EXPECT_THAT(python, HasSubstr("def left(a, b):"));
  EXPECT_THAT(python, HasSubstr("    y = torch.cond(p, left, right, [h, b])\n"));
  EXPECT_THAT(signature_terms(program), testing::Contains("cond"));
}

TEST(Cond, GivesItsBranchesTypeAndPassesGradients) {
  const Program program = parse(kBranching);
  const Checker finished = check(program, Device::kCpu, Strictness::kStrict);
  EXPECT_EQ(to_string(finished.tensor("out").type()), "f32[4, 8]");
  EXPECT_TRUE(finished.tensor("x").has_grad);
}

TEST(Cond, RefusesWhatPyTorchRefuses) {
  EXPECT_THAT(error_after_replacing("cond(p,", "cond(t,"), HasSubstr("a predicate of one bool"));
  EXPECT_THAT(error_after_replacing("mul(a, b)", "sum(a)"),
              HasSubstr("the same dtypes and shapes"));
  EXPECT_THAT(error_after_replacing("mul(a, b)", "detach(a)"),
              HasSubstr("returns an outer tensor"));
  EXPECT_THAT(error_after_replacing("  d = erf", "  zero_(b)\n  d = erf"), HasSubstr("a write"));
  EXPECT_THAT(error_after_replacing("  d = erf", "  graph_break()\n  d = erf"),
              HasSubstr("a graph break"));
}

TEST(Cond, IsGeneratedUnlessItsFeatureIsExcluded) {
  const auto count_with = [](std::string_view features) {
    Selection selection;
    selection.select_features(features);
    int programs = 0;
    for (int index = 0; index < 40; ++index) {
      Rng rng = rng_for(3, index);
      programs += uses(generate(selection, rng).program, "cond") ? 1 : 0;
    }
    return programs;
  };
  EXPECT_GE(count_with("cond"), 15);
  EXPECT_EQ(count_with("-cond"), 0);
}

TEST(Cond, IsAddedChangedAndRemovedByMutation) {
  const Program parent = parse(kBranching);
  Selection selection;
  selection.select_features("cond");
  int added = 0;
  int removed = 0;
  int changed_in_a_branch = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Rng rng(seed);
    const Program child = mutate(parent, selection, rng).value_or(parent);
    const int conds = count_statements(child, "cond");
    added += conds > 1 ? 1 : 0;
    removed += conds == 0 ? 1 : 0;
    changed_in_a_branch += conds == 1 && !uses(child, "erf") ? 1 : 0;
  }
  EXPECT_GT(added, 0);
  EXPECT_GT(removed, 0);
  EXPECT_GT(changed_in_a_branch, 0);
}

TEST(Cond, IsReducedToACallIfOnlyABranchMatters) {
  const Program reduced = reduced_while([](const Program& p) { return uses(p, "erf"); });
  EXPECT_FALSE(uses(reduced, "cond")) << print(reduced);
  EXPECT_EQ(op_count(reduced), 1) << print(reduced);
}

TEST(Cond, IsReducedToTextThatParsesIfItsBranchesAreDefinedBelowIt) {
  Program program = parse(kBranching);
  std::ranges::reverse(program.functions);
  const StillFails has_erf = [](const Program& p) {
    EXPECT_NO_THROW(parse(print(p))) << print(p);
    return uses(p, "erf");
  };
  EXPECT_FALSE(uses(reduce(program, Device::kCpu, {has_erf}).program, "cond"));
}

TEST(Cond, LosesABranchAndOperandsIfItMattersItself) {
  const Program reduced =
      reduced_while([](const Program& p) { return uses(p, "cond") && uses(p, "erf"); });
  EXPECT_EQ(op_count(reduced), 1) << print(reduced);
  for_each_statement(reduced, [&](const Statement& each) {
    if (each.op->name != "cond") return;
    EXPECT_EQ(each["if_true"], each["if_false"]) << print(reduced);
    EXPECT_LT(each["operands"].items().size(), 2) << print(reduced);
  });
}

}  // namespace
}  // namespace gradiff
