#include "fuzz/feedback/counter_map.h"

#include <gmock/gmock.h>

#include <array>
#include <set>

namespace gradiff {
namespace {

constexpr std::array kExampleDomains{SignalDomain{.name = "line", .is_reported_once = true},
                                     SignalDomain{.name = "op"}, SignalDomain{.name = "kernel"}};
constexpr const SignalDomain* kLine = kExampleDomains.data();
constexpr const SignalDomain* kOp = &kExampleDomains[1];
constexpr const SignalDomain* kKernel = &kExampleDomains[2];

TEST(CounterMap, APlentifulDomainNeverTakesTheCounterOfAnother) {
  CounterMap map(kExampleDomains);
  Signals plentiful;
  for (uint64_t id = 0; id < kCounters; ++id)
    plentiful.insert(plentiful.end(), {{kLine, id}, {kOp, id}});
  const std::vector<uint32_t> taken = map.counters_for(plentiful, plentiful);
  EXPECT_LT(std::ranges::max(taken), kCounters);
  for (const uint32_t counter : map.counters_for({{kKernel, 0}, {kKernel, UINT64_MAX}}, {}))
    EXPECT_EQ(std::ranges::count(taken, counter), 0);
}

TEST(CounterMap, ARepeatedSignalSetsTheSameCounterAgain) {
  CounterMap map(kExampleDomains);
  const Signals op{{kOp, 7}};
  const std::vector<uint32_t> first = map.counters_for(op, op);
  EXPECT_EQ(first.size(), 1);
  EXPECT_EQ(map.counters_for(op, {}), first);
}

TEST(CounterMap, ASignalThatIsReportedOnceGetsItsOwnCounterOnlyWhenNew) {
  CounterMap map(kExampleDomains);
  const Signals signals{{kOp, 7}, {kLine, 7}, {kLine, 7 + (1U << 20U)}};
  const std::vector<uint32_t> counters = map.counters_for(signals, signals);
  EXPECT_EQ(std::set(counters.begin(), counters.end()).size(), 3);
  EXPECT_THAT(map.counters_for({{kLine, 7}}, {}), testing::IsEmpty());
}

}  // namespace
}  // namespace gradiff
