#include "fuzz/feedback/domains.h"

#include <array>
#include <memory>
#include <utility>

#include "fuzz/feedback/counter_map.h"
#include "fuzz/feedback/interactions.h"
#include "fuzz/feedback/program_features.h"
#include "fuzz/feedback/program_observer.h"
#include "runtime/observations.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr double kProgramFeatureReward = 0.2;

// Every kind of feedback signal. "compiler line" must stay first, because `kLineDomain` points at
// the first element.
constexpr std::array kDomains{
    SignalDomain{.name = "compiler line", .is_reported_once = true, .reward = 1},
    SignalDomain{
        .name = "op and dtype", .from_program = observe_op_dtypes, .reward = kProgramFeatureReward},
    SignalDomain{
        .name = "option", .from_program = observe_options, .reward = kProgramFeatureReward},
    SignalDomain{
        .name = "context", .from_program = observe_contexts, .reward = kProgramFeatureReward},
    SignalDomain{.name = "backward context",
                 .from_program = observe_backward_contexts,
                 .reward = kProgramFeatureReward},
    SignalDomain{.name = "op interaction",
                 .use = SignalUse::kRankingByOps,
                 .from_program = observe_op_interactions},
    SignalDomain{.name = "construct pair",
                 .use = SignalUse::kRankingByConstructs,
                 .from_program = observe_construct_pairs},
};

constexpr const SignalDomain* kLineDomain = kDomains.data();

static_assert(has_counters_for(kDomains), "lower kCountersPerDomain to make room for the domain");

// Appends a signal of `domain` for each id. If the domain owns a fixed range of libFuzzer counters,
// ids are taken modulo the range's size. Two ids that share a counter are then one signal, so
// gradiff and libFuzzer agree on what is new.
void add_signals(Signals& signals, const SignalDomain& domain, const std::vector<uint64_t>& ids) {
  for (const uint64_t id : ids)
    signals.push_back({&domain, has_counter_range(domain) ? id % kCountersPerDomain : id});
}

}  // namespace

std::span<const SignalDomain> all_domains() { return kDomains; }

Signals signals_of(const Program& program, Device device, SignalUse use) {
  std::vector<std::pair<const SignalDomain*, std::unique_ptr<ProgramObserver>>> observers;
  for (const SignalDomain& domain : kDomains) {
    if (domain.use == use && domain.from_program != nullptr)
      observers.emplace_back(&domain, domain.from_program());
  }
  Checker checker(program, device, Strictness::kLenient);
  checker.observe(
      [&](const Statement& statement, const Checker& now) {
        for (const auto& each : observers) each.second->before(statement, now);
      },
      [&](const Statement& statement, const Checker& now) {
        for (const auto& each : observers) each.second->after(statement, now);
      });
  try {
    checker.run_program();
  } catch (const ProgramError&) {
    return {};
  }
  Signals signals;
  for (const auto& [domain, observer] : observers)
    add_signals(signals, *domain, observer->finish(checker));
  return signals;
}

Signals signals_of_lines(const std::vector<SourceLine>& lines) {
  return map_to_vector(lines, [](const SourceLine& line) { return Signal{kLineDomain, line.id}; });
}

std::vector<uint32_t> lines_among(const Signals& signals) {
  std::vector<uint32_t> lines;
  for (const Signal& signal : signals) {
    if (signal.domain == kLineDomain) lines.push_back(static_cast<uint32_t>(signal.id));
  }
  return lines;
}

double reward_for(const Signals& new_signals) {
  double total = 0;
  for (const Signal& signal : new_signals) total += signal.domain->reward;
  return total;
}

}  // namespace gradiff
