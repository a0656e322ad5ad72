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
      const Program program = proposer.fresh(rng);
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
    const Program batched = Proposer(Selection(), {}, true).batched(rng);
    EXPECT_GT(op_count(batched), 20);
    EXPECT_FALSE(uses(batched, "graph_break"));
    EXPECT_TRUE(uses(Proposer(with_breaks, {}, false).batched(rng), "graph_break"));
  }
}

TEST(Proposer, MakesFalseAssumptionsRareOnceOneHasBeenFound) {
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

}  // namespace
}  // namespace gradiff
