#include <gtest/gtest.h>

#include "fuzz/feedback/domains.h"
#include "fuzz/feedback/signal_counts.h"
#include "programs.h"

namespace gradiff {
namespace {

TEST(Interactions, TellApartProgramsThatConnectTheSameOpsDifferently) {
  for (const SignalUse use : {SignalUse::kRankingByOps, SignalUse::kRankingByConstructs}) {
    const auto signals_for = [&](const std::string& body) {
      return signals_of(program_of("x = tensor(f32, [4, 4], normal)\ndef f(a) compile {\n" + body +
                                   "\n}\ny = f(x)"),
                        Device::kCpu, use);
    };
    const Signals writes_to_a_copy = signals_for("b = sin(a)\nc = t(b)\nmul_(c, 2)\nreturn c");
    const Signals writes_to_the_argument =
        signals_for("b = t(a)\nmul_(b, 2)\nc = sin(b)\nreturn c");
    SignalCounts counts;
    counts.add(writes_to_a_copy);
    const auto mean_rarity = [&](const Signals& signals) {
      return counts.rarity(signals) / static_cast<double>(signals.size());
    };
    EXPECT_EQ(mean_rarity(writes_to_a_copy), 0.5);
    EXPECT_GT(mean_rarity(writes_to_the_argument), 0.5);
  }
}

}  // namespace
}  // namespace gradiff
