#include "fuzz/search/proposer.h"

#include <gtest/gtest.h>

#include <set>

#include "fuzz/feedback/domains.h"
#include "programs.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

TEST(Proposer, ReachesMoreConstructPairsWhenToldWhatWasCompiled) {
  const auto reached = [](bool is_told) {
    Proposer proposer(Selection(), {}, true);
    Rng rng(1);
    std::set<uint64_t> seen;
    for (int i = 0; i < 200; ++i) {
      const Program program = proposer.fresh(rng).program;
      if (is_told) proposer.note(program, false);
      for (const Signal& pair : signals_of(program, Device::kCpu, SignalUse::kRankingByConstructs))
        seen.insert(pair.id);
    }
    return seen.size();
  };
  EXPECT_GT(reached(true), reached(false));
}

TEST(Proposer, BatchesManyOpsIntoOneGraphUnlessTheUserWantsBreaks) {
  Selection with_breaks;
  with_breaks.select_features("graph_break=5");
  Rng rng(1);
  for (int i = 0; i < 5; ++i) {
    const Program batched = Proposer(Selection(), {}, true).batched(rng).program;
    EXPECT_GT(op_count(batched), 20);
    EXPECT_FALSE(uses(batched, "graph_break"));
    EXPECT_TRUE(uses(Proposer(with_breaks, {}, false).batched(rng).program, "graph_break"));
  }
}

TEST(Proposer, AvoidsTheOpsOfAFindingThatKeepsRecurring) {
  const auto count_with_linear = [](const Repeats& repeats) {
    const Proposer proposer(Selection(), {}, true, &repeats);
    Rng rng(1);
    int count = 0;
    for (int i = 0; i < 100; ++i) count += uses(proposer.fresh(rng).program, "linear") ? 1 : 0;
    return count;
  };
  Repeats repeats;
  const int before = count_with_linear(repeats);
  repeats.add_finding("id", program_of("x = tensor(f32, [2, 2], normal)\ny = linear(x, x)"));
  repeats.add_hit("id");
  EXPECT_LT(4 * count_with_linear(repeats), before);
}

TEST(Proposer, TriesACostlyFeatureOnInductorWhileItIsPromising) {
  const auto count_with_checkpoint = [](double weight) {
    const Target target{"inductor"};
    Selection selection;
    selection.aim_at(target, nullptr);
    selection.learn_choices_from(
        [=](const std::string& choice) { return choice == "checkpoint" ? weight : 1; });
    const Proposer proposer(selection, target, true);
    Rng rng(1);
    int count = 0;
    for (int i = 0; i < 40; ++i) count += uses(proposer.fresh(rng).program, "checkpoint") ? 1 : 0;
    return count;
  };
  EXPECT_GT(count_with_checkpoint(12), 20);
  EXPECT_LT(count_with_checkpoint(1), 10);
}

TEST(Proposer, MakesFalseAssumptionsRareOnceOneHasBeenFound) {
  Proposer proposer(Selection(), {}, true);
  Rng rng(1);
  const auto count_false = [&] {
    int count = 0;
    for (int i = 0; i < 100; ++i)
      count += may_assume_falsely(proposer.fresh(rng).program, Device::kCpu);
    return count;
  };
  const int before = count_false();
  proposer.leave_false_assumptions();
  EXPECT_LT(2 * count_false(), before);
  EXPECT_FALSE(proposer.sensitive(rng));
}

}  // namespace
}  // namespace gradiff
