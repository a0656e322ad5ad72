#include "fuzz/feedback/domains.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "programs.h"
#include "runtime/observations.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

Signals coverage_of(const std::string& source) {
  return signals_of(parse(source), Device::kCpu, SignalUse::kCoverage);
}

TEST(Domains, CoverageChangesWithTheContextOfBackwardButNotWithSeeds) {
  EXPECT_EQ(coverage_of(kFloat32Region),
            coverage_of(replace_all(kFloat32Region, "seed=1", "seed=9")));
  EXPECT_THAT(coverage_of(replace_all(kFloat32Region, "backward(loss)",
                                      "autocast(bf16) {\nbackward(loss)\n}")),
              testing::Not(testing::IsSubsetOf(coverage_of(kFloat32Region))));
}

TEST(Domains, CoverageIgnoresOpsOutsideCompiledFunctions) {
  EXPECT_EQ(coverage_of(kFloat32Region), coverage_of(kFloat32Region + "extra = sin(loss)\n"));
}

TEST(Domains, EachDomainOfTheTextGivesSignalsOnlyForItsOwnUse) {
  for (const SignalDomain& domain : all_domains()) {
    for (const SignalUse use :
         {SignalUse::kCoverage, SignalUse::kRankingByOps, SignalUse::kRankingByConstructs}) {
      const Signals signals = signals_of(parse(kFloat32Region), Device::kCpu, use);
      EXPECT_EQ(std::ranges::count(signals, &domain, &Signal::domain) > 0,
                domain.from_program != nullptr && domain.use == use)
          << domain.name;
    }
  }
}

TEST(Domains, AllButCompilerLinesAreReadFromTheProgram) {
  for (const SignalDomain& domain : all_domains()) {
    EXPECT_NE(domain.from_program != nullptr, domain.is_reported_once) << domain.name;
  }
}

TEST(Domains, AProgramThatFailsTheCheckerHasNoSignals) {
  Program program = parse(kFloat32Region);
  program.main.erase(program.main.begin());
  EXPECT_THAT(signals_of(program, Device::kCpu, SignalUse::kCoverage), testing::IsEmpty());
}

TEST(Domains, CompilerLinesKeepTheNumbersThatCampaignFoldersStore) {
  const std::vector<SourceLine> lines{{.id = 7}, {.id = UINT32_MAX}};
  Signals signals = signals_of_lines(lines);
  EXPECT_EQ(reward_for(signals), 2);
  append(signals, coverage_of(kFloat32Region));
  EXPECT_EQ(lines_among(signals), (std::vector<uint32_t>{7, UINT32_MAX}));
}

}  // namespace
}  // namespace gradiff
