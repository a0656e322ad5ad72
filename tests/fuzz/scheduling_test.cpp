#include <gmock/gmock.h>

#include <set>

#include "fuzz/search/feedback.h"
#include "fuzz/search/interactions.h"
#include "fuzz/search/proposer.h"
#include "fuzz/search/time_budget.h"
#include "fuzz/triage/triage_queue.h"
#include "programs.h"
#include "support/text.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

TEST(Feedback, ChangesWithTheContextOfBackwardButNotWithSeeds) {
  const auto feedback = [](const std::string& source) {
    return features_of(parse(source), Device::kCpu);
  };
  EXPECT_EQ(feedback(kIsland), feedback(replace_all(kIsland, "seed=1", "seed=9")));
  EXPECT_THAT(
      feedback(replace_all(kIsland, "backward(loss)", "autocast(bf16) {\nbackward(loss)\n}")),
      testing::Not(testing::IsSubsetOf(feedback(kIsland))));
}

TEST(Feedback, GivesEachNewLineACounterOfItsOwnOnce) {
  Feedback feedback;
  const Feedback::Gain first = feedback.add({7, 7}, {7, 7 + (1U << 20U)});
  EXPECT_EQ(first.new_features, 1);
  EXPECT_EQ(std::set(first.counters.begin(), first.counters.end()).size(), 3);
  EXPECT_FALSE(feedback.add({7}, {7}).any());
  EXPECT_EQ(feedback.add({7, 8, 8}, {}).new_features, 1);
}

TEST(Interactions, TellApartWhatMeetsAndNotOnlyWhatIsThere) {
  const auto of = [](const std::string& body) {
    return interactions_of(program_of("x = tensor(f32, [4, 4], normal)\ndef f(a) compile {\n" +
                                      body + "\n}\ny = f(x)"),
                           Device::kCpu);
  };
  const Interactions to_a_copy = of("b = sin(a)\nc = t(b)\nmul_(c, 2)\nreturn c");
  const Interactions to_the_argument = of("b = t(a)\nmul_(b, 2)\nc = sin(b)\nreturn c");
  Familiarity familiarity;
  familiarity.add(to_a_copy, 1);
  const auto share_new = [&](const std::vector<uint64_t>& some) {
    return familiarity.novelty(some) / static_cast<double>(some.size());
  };
  EXPECT_EQ(share_new(to_a_copy.of_ops), 0.5);
  EXPECT_GT(share_new(to_the_argument.of_ops), 0.5);
  EXPECT_GT(share_new(to_the_argument.of_constructs), 0.5);
}

TEST(Proposer, ReachesMoreInteractionsWhenToldWhatWasCompiled) {
  const auto reached = [](bool is_told) {
    Proposer proposer(Selection(), {}, true);
    Rng rng(1);
    std::set<uint64_t> seen;
    for (int i = 0; i < 200; ++i) {
      const Program program = proposer.fresh(rng);
      if (is_told) proposer.note(program, false);
      for (const uint64_t each : interactions_of(program, Device::kCpu).of_constructs)
        seen.insert(each);
    }
    return seen.size();
  };
  EXPECT_GT(reached(true), reached(false));
}

TEST(Proposer, PacksManyOpsIntoOneGraphUnlessTheUserWantsBreaks) {
  Selection with_breaks;
  with_breaks.select_features("graph_break=5");
  Rng rng(1);
  for (int i = 0; i < 5; ++i) {
    const Program batched = Proposer(Selection(), {}, true).batched(rng);
    EXPECT_GT(op_count(batched), 20);
    EXPECT_FALSE(uses(batched, "graph_break"));
    EXPECT_TRUE(uses(Proposer(with_breaks, {}, false).batched(rng), "graph_break"));
  }
}

TEST(Proposer, MakesFalseAssumptionsRareOnceTold) {
  Proposer proposer(Selection(), {}, true);
  Rng rng(1);
  const auto count_false = [&] {
    int count = 0;
    for (int i = 0; i < 100; ++i) count += may_assume_falsely(proposer.fresh(rng), Device::kCpu);
    return count;
  };
  const int before = count_false();
  proposer.leave_false_assumptions();
  EXPECT_LT(2 * count_false(), before);
  EXPECT_FALSE(proposer.sensitive(rng));
}

TEST(TimeBudget, FollowTheYieldButStarveNone) {
  TimeBudget shares(2);
  std::array<double, 2> seconds{};
  for (int turn = 0; turn < 2000; ++turn) {
    const size_t arm = shares.next();
    const double cost = arm == 0 ? 0.2 : 3;
    shares.record(arm, cost, arm == 0 ? 1 : 0);
    seconds.at(arm) += cost;
  }
  EXPECT_NEAR(seconds[0] / (seconds[0] + seconds[1]), 0.75, 0.03);
}

TEST(TriageQueue, LetsWhatResemblesAFindingWait) {
  const auto applying = [](const std::string& op) {
    return program_of("x = tensor(f32, [2], normal)\ny = " + op + "(x)");
  };
  TriageQueue queue;
  for (const char* op : {"erf", "tanh"}) queue.push({{applying(op)}, "wrong value"});
  queue.learn("wrong value", applying("erf"));
  queue.learn("wrong gradient", applying("tanh"));
  EXPECT_TRUE(uses(queue.take(false)->suspect.program, "tanh"));
  EXPECT_TRUE(uses(queue.take(false)->suspect.program, "erf"));
}

TEST(TriageQueue, PutsNewSilentErrorsFirstAndRepeatsLast) {
  TriageQueue queue;
  for (int i = 0; i < 2; ++i) {
    queue.push({{}, "None", DivergenceKind::kStructure});
    queue.push({{}, "wrong gradient", DivergenceKind::kGradient});
  }
  queue.push({{}, "KeyError", DivergenceKind::kException});
  EXPECT_EQ(queue.take(true)->similarity_key, "wrong gradient");
  EXPECT_FALSE(queue.take(true));
  std::vector<std::string> order;
  while (const auto entry = queue.take(false)) order.push_back(entry->similarity_key);
  EXPECT_THAT(order, testing::ElementsAre("wrong gradient", "None", "KeyError", "None"));
}

}  // namespace
}  // namespace gradiff
