#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <optional>
#include <unordered_set>
#include <vector>

#include "fuzz/libfuzzer.h"
#include "fuzz/triage_queue.h"
#include "generators/features.h"
#include "support/clock.h"
#include "support/console.h"
#include "support/rng.h"
#include "triage/store.h"

namespace gradiff {

struct CampaignOptions {
  std::optional<double> seconds = {};
  std::optional<uint64_t> runs = {};
  uint64_t seed = 0;
  // They share the time equally.
  std::vector<Target> targets = {};
  Selection selection{};
  // Run first, and then varied.
  std::vector<Program> seeds = {};
  InvestigationOptions investigation = {};
};

struct CampaignCounts {
  uint64_t programs = 0;
  // Those that ran in eager.
  uint64_t valid = 0;
  uint64_t compiles = 0;
  // One for each input set of each compiled program.
  uint64_t comparisons = 0;
  uint64_t inconclusive = 0;
  uint64_t not_compiled = 0;
  uint64_t unconfirmed = 0;
};

// Generates, runs and triages programs until its budget is spent.
class Campaign final : public FuzzTarget {
 public:
  // Gets what stopped the campaign early, if anything did, and returns the exit status.
  using Finish = std::function<int(const std::exception_ptr&)>;

  // Two engines, so that triage's fresh processes do not cost the search its warm one.
  Campaign(CampaignOptions options, Engine& search, Engine& triage, Store& store, Console& console,
           Finish finish);

  std::vector<uint32_t> run(std::string_view input) override;
  std::string vary(std::string_view input, std::string_view other, uint32_t seed) override;
  std::optional<int> finish_if_done() override;

  // For engines to call while they wait. Shows progress, and throws Interrupted when time is up.
  void tick();

  const CampaignCounts& counts() const { return counts_; }
  double seconds() const { return clock_.seconds(); }
  size_t pending() const { return queue_.size(); }
  // The ids of the findings that the folder did not have before.
  const std::vector<std::string>& new_findings() const { return new_findings_; }

 private:
  bool budget_is_spent() const;
  // Runs `work`, and turns what it throws into the campaign's end.
  void guarded(const std::function<void()>& work);
  size_t next_target() const;
  // False if the program is invalid in eager.
  bool test(const Program& program, const Target& target, Rng& rng);
  void suspect(Program program, const Target& target, Divergence divergence);
  void triage(bool only_urgent);
  void investigate_one(const TriageQueue::Entry& entry);
  std::vector<uint32_t> keep_if_new(const Program& program, bool is_stored);

  CampaignOptions options_;
  Engine& search_;
  Engine& triage_;
  Store& store_;
  Console& console_;
  Finish finish_;

  Stopwatch clock_;
  // When waiting is cut short, in seconds on `clock_`.
  std::optional<double> deadline_;
  std::string activity_;
  std::vector<double> seconds_by_target_;
  double triage_seconds_ = 0;
  CampaignCounts counts_;
  TriageQueue queue_;
  std::vector<std::string> new_findings_;
  // Program texts to hand to libFuzzer before any new one, and those of them that need no run.
  std::deque<std::string> backlog_;
  std::unordered_set<uint64_t> stored_;
  std::unordered_set<uint32_t> feedback_seen_;
  bool stopped_ = false;
  std::exception_ptr error_;
};

}  // namespace gradiff
