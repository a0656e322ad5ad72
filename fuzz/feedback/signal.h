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
struct Observations;

// The decision that a domain's signals take part in.
enum class SignalUse : uint8_t {
  // A program that shows a new signal joins the corpus, where libFuzzer can pick it for mutation.
  kCoverage,
  // A proposer that looks for unusual ops prefers the candidate with the rarest signals.
  kRankingByOps,
  // A proposer that looks for unusual constructs prefers the candidate with the rarest signals.
  kRankingByConstructs,
};

// One kind of signal. To add a domain, add a record to the list in domains.cpp.
struct SignalDomain {
  std::string_view name;
  SignalUse use = SignalUse::kCoverage;
  // A domain sets `from_program` if its signals follow from a program's text, and `from_run` if
  // they come back with a compiled run. Only the text is known when candidates are ranked.
  std::unique_ptr<ProgramObserver> (*from_program)() = nullptr;
  std::vector<uint64_t> (*from_run)(const Observations& compiled) = nullptr;
  // True if a worker reports each signal only for the first program that shows it. A repeat then
  // means that the worker was restarted, and says nothing about the program.
  bool is_reported_once = false;
  // What a new signal is worth when a job divides its time. A new compiler line is worth 1.
  double reward = 0;
};

struct Signal {
  const SignalDomain* domain = nullptr;
  uint64_t id = 0;

  bool operator==(const Signal&) const = default;
};

using Signals = std::vector<Signal>;

}  // namespace gradiff
