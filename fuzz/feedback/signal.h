#pragma once

// All feedback that guides a campaign is made of signals. A signal is one fact about a program or
// its run, such as "`sin` was compiled for bf16" or "the compiler ran this line". Each signal
// belongs to a domain, and domains are kept apart so that a plentiful kind of signal cannot crowd
// out a rare kind. The idea is Centipede's, where signals are called features.

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace gradiff {

class ProgramObserver;

// What a kind of feedback signal is used for: to decide which programs the corpus keeps, or to rank
// freshly made programs before one of them is run.
enum class SignalUse : uint8_t {
  // A program that shows a new signal joins the corpus, where libFuzzer can pick it for mutation.
  kCoverage,
  // These signals describe a program's ops. Of several candidate programs, the search prefers to
  // run the one whose signals it has seen least often.
  kRankingByOps,
  // These signals describe a program's constructs. Of several candidate programs, the search
  // prefers to run the one whose signals it has seen least often.
  kRankingByConstructs,
};

// A domain is one kind of feedback signal, such as "compiler line". To add one, add a record to the
// list in domains.cpp.
struct SignalDomain {
  std::string_view name;
  SignalUse use = SignalUse::kCoverage;
  // Reads the signals from a program's text. It is null only for compiler lines, which runs report.
  std::unique_ptr<ProgramObserver> (*from_program)() = nullptr;
  // True if a worker reports each signal only for the first program that shows it, as it does for
  // compiler lines. A second report then means only that the worker was restarted.
  bool is_reported_once = false;
  // The reward for one new signal of this kind, where a new compiler line earns 1. A job gives more
  // time to the backends and ways of making programs that earn more reward.
  double reward = 0;
};

struct Signal {
  const SignalDomain* domain = nullptr;
  uint64_t id = 0;

  bool operator==(const Signal&) const = default;
};

using Signals = std::vector<Signal>;

}  // namespace gradiff
