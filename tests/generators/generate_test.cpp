#include "generators/generate.h"

#include <gmock/gmock.h>

#include <set>

#include "generators/input_sets.h"
#include "generators/mutate.h"
#include "program/check/checker.h"
#include "program/python/lifter.h"
#include "program/text/text.h"
#include "programs.h"

namespace gradiff {
namespace {

Program generated(uint64_t index, const Selection& selection = Selection()) {
  Rng rng = rng_for(7, index);
  return generate(selection, rng).program;
}

TEST(Generator, GivesTheSameProgramForASeedAndOthersForOthers) {
  std::set<std::string> texts;
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(print(generated(i)), print(generated(i)));
    texts.insert(print(generated(i)));
  }
  EXPECT_EQ(texts.size(), 100);
}

TEST(Generator, DrawsTritonsSettingsOnlyForTriton) {
  const auto count = [](const Selection& selection) {
    int programs = 0;
    for (int i = 0; i < 200; ++i) {
      const Program program = generated(i, selection);
      EXPECT_EQ(print(parse(print(program))), print(program));
      programs +=
          lift(program, {}).definitions.find(".config.triton.") != std::string::npos ? 1 : 0;
    }
    return programs;
  };
  Selection selection;
  EXPECT_EQ(count(selection), 0);
  selection.for_triton = true;
  EXPECT_GT(count(selection), 40);
  selection.select_features("-config");
  EXPECT_EQ(count(selection), 0);
}

// Returns the greatest depth to which scopes and compiled calls nest in `block`. Also adds a string
// to `pairs` for each statement and the one that directly encloses it, such as "autocast>compile".
int nestings(const Program& program, const Block& block, const std::string& outer,
             std::set<std::string>& pairs) {
  int deepest = 0;
  for (const Statement& statement : block) {
    const Function* callee =
        statement.has(Trait::kCall) ? program.function(statement["function"].name()) : nullptr;
    const bool compiled = callee != nullptr && callee->has(Trait::kCompiles);
    const std::string kind = compiled ? "compile" : statement.op->name;
    pairs.insert(std::string(outer).append(">").append(kind));
    if (compiled || !statement.body.empty()) {
      deepest = std::max(
          deepest, 1 + nestings(program, compiled ? callee->body : statement.body, kind, pairs));
    }
  }
  return deepest;
}

TEST(Generator, NestsScopesInAnyOrderAndDeeply) {
  std::set<std::string> pairs;
  std::set<std::string> assumptions;
  int four_deep = 0;
  for (int i = 0; i < 1500; ++i) {
    const Program program = generated(i);
    four_deep += nestings(program, program.main, "", pairs) >= 4 ? 1 : 0;
    for_each_statement(program, [&](const Statement& each) {
      if (op_name(each) == "compile") assumptions.insert(to_string(each["backward_autocast"]));
    });
  }
  EXPECT_GT(four_deep, 50);
  EXPECT_THAT(assumptions, testing::IsSupersetOf({"same_as_forward", "off", "[bf16]", "[f16]"}));
  for (const std::string outer : {"autocast>", "compile>", "no_grad>"}) {
    for (const char* inner : {"autocast", "compile", "no_grad", "graph_break"})
      EXPECT_TRUE(pairs.contains(outer + inner)) << outer << inner;
  }
  EXPECT_THAT(pairs, testing::IsSupersetOf({"autocast>backward", "autocast>grad",
                                            "compile>backward", ">backward", ">grad"}));
}

TEST(Selection, ExcludesAndIncludes) {
  Selection without;
  without.select_ops("-product, -mul");
  without.select_features("-autocast,-autocast_object,-checkpoint");
  Selection only;
  only.select_ops("cumsum");
  only.select_features("graph_break");
  int with_cumsum = 0;
  for (int i = 0; i < 200; ++i) {
    const Program program = generated(i, without);
    Rng rng(i);
    const Program mutant = mutate(program, without, rng).value_or(program);
    for (const char* op : {"matmul", "linear", "mul", "autocast", "checkpoint"})
      EXPECT_FALSE(uses(program, op) || uses(mutant, op)) << op;
    EXPECT_FALSE(uses(generated(i, only), "relu") || uses(generated(i, only), "module"));
    with_cumsum += uses(generated(i, only), "cumsum") ? 1 : 0;
  }
  EXPECT_EQ(with_cumsum, 200);
}

TEST(Selection, RefusesWhatItDoesNotKnow) {
  for (const char* list : {"matmull", "relu=-1", "relu=x", "add_"})
    EXPECT_THROW(Selection().select_ops(list), InputError) << list;
  EXPECT_THROW(Selection().select_features("hooks"), InputError);
}

TEST(Mutation, GivesADifferentProgramThatPassesTheStrictChecker) {
  int children = 0;
  for (int i = 0; i < 300; ++i) {
    Rng rng(i);
    const Program parent = generated(i);
    for (const auto& child :
         {mutate(parent, Selection(), rng), splice(parent, generated(i + 1), Selection(), rng)}) {
      if (!child) continue;
      ++children;
      EXPECT_NE(*child, parent);
      EXPECT_TRUE(passes(*child, Device::kCpu, Strictness::kStrict));
    }
  }
  EXPECT_GT(children, 550);
}

TEST(InputSets, ChangeValuesButNotWhatIsCompiled) {
  const auto functions = [](const Program& program) { return lift(program, {}).definitions; };
  for (int i = 0; i < 50; ++i) {
    Rng rng(i);
    const std::vector<Program> sets = input_sets(generated(i), 8, Device::kCpu, rng);
    for (size_t set = 1; set < sets.size(); ++set)
      EXPECT_EQ(functions(sets[set]), functions(sets[0]));
    if (uses(sets[0], "tensor")) {
      EXPECT_NE(sets[1], sets[0]);
    }
  }
}

}  // namespace
}  // namespace gradiff
