#include "triage/reduce/reducer.h"

#include <future>
#include <unordered_set>

#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/text/text.h"
#include "support/interrupt.h"
#include "triage/reduce/simplifications.h"

namespace gradiff {
namespace {

class Reducer {
 public:
  Reducer(Program program, Device device, const std::vector<StillFails>& tests,
          const std::function<bool(const Program&)>& goes_on)
      : device_(device),
        strictness_(passes(program, device, Strictness::kStrict) ? Strictness::kStrict
                                                                 : Strictness::kLenient),
        tests_(tests),
        goes_on_(goes_on),
        result_{std::move(program)} {
    tried_.insert(canonical(result_.program));
  }

  Reduced run() {
    try {
      report();
      // Every candidate is tidied, so where tidying alone loses the failure, it must do less.
      if (auto tidied = make_candidate([](Program&) {})) {
        keeps_dead_ops_ = !first_that_fails({*tidied});
        if (!keeps_dead_ops_) result_.program = *std::move(tidied);
      }
      // Structure first: it decides the signature, and all later attempts are the cheaper for it.
      reach_fixpoint(structural_passes());
      // An edit may leave a dead op behind that the failure needs, and so doom all later ones.
      if (!keeps_dead_ops_ && is_untidy()) {
        keeps_dead_ops_ = true;
        reach_fixpoint(structural_passes());
      }
      std::vector<Pass> all = detail_passes();
      all.insert(all.end(), structural_passes().begin(), structural_passes().end());
      reach_fixpoint(all);
      reach_fixpoint(value_passes());
    } catch (const Interrupted&) {
      result_.complete = false;
    }
    return std::move(result_);
  }

 private:
  // Without seeds, since two edits that undo each other would otherwise draw new ones for ever.
  static std::string canonical(Program program) {
    for (Statement& input : program.declarations) {
      if (input.is("tensor")) input["seed"] = 0;
    }
    renumber(program);
    return print(program);
  }

  bool is_untidy() const {
    Program tidied = result_.program;
    tidy(tidied, device_, false);
    return tidied != result_.program;
  }

  void report() const {
    if (goes_on_ && !goes_on_(result_.program)) throw Interrupted();
  }

  void reach_fixpoint(const std::vector<Pass>& passes) {
    for (size_t index = 0, idle = 0; idle < passes.size(); ++index) {
      idle = apply(passes[index % passes.size()]) ? 1 : idle + 1;
    }
  }

  // After a success the list is made anew, and the same position holds the next edit.
  bool apply(Pass pass) {
    stop_if_interrupted();
    bool progress = false;
    std::vector<Edit> edits = pass(result_.program, device_);
    for (size_t next = 0; next < edits.size();) {
      std::vector<Program> batch;
      std::vector<size_t> positions;
      for (; next < edits.size() && batch.size() < tests_.size(); ++next) {
        if (auto candidate = make_candidate(edits[next])) {
          batch.push_back(*std::move(candidate));
          positions.push_back(next);
        }
      }
      const std::optional<size_t> kept = first_that_fails(batch);
      if (!kept) continue;
      result_.program = std::move(batch[*kept]);
      report();
      progress = true;
      edits = pass(result_.program, device_);
      next = positions[*kept];
    }
    return progress;
  }

  std::optional<Program> make_candidate(const Edit& edit) {
    // Many edits in a row may give no candidate, and then no test would notice Ctrl-C.
    stop_if_interrupted();
    Program candidate = result_.program;
    edit(candidate);
    tidy(candidate, device_, keeps_dead_ops_);
    if (!tried_.insert(canonical(candidate)).second || !passes(candidate, device_, strictness_))
      return std::nullopt;
    return candidate;
  }

  std::optional<size_t> first_that_fails(const std::vector<Program>& batch) {
    std::vector<std::future<bool>> verdicts;
    for (size_t i = 0; i < batch.size(); ++i) {
      verdicts.push_back(std::async(i == 0 ? std::launch::deferred : std::launch::async,
                                    std::cref(tests_[i]), std::cref(batch[i])));
    }
    result_.attempts += static_cast<int>(batch.size());
    std::optional<size_t> first;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!verdicts[i].get()) continue;
      // A later success is not taken now, but may be reached again from the earlier one.
      if (first) tried_.erase(canonical(batch[i]));
      first = first.value_or(i);
    }
    return first;
  }

  Device device_;
  Strictness strictness_;
  const std::vector<StillFails>& tests_;
  const std::function<bool(const Program&)>& goes_on_;
  Reduced result_;
  bool keeps_dead_ops_ = false;
  std::unordered_set<std::string> tried_;
};

}  // namespace

Reduced reduce(Program program, Device device, const std::vector<StillFails>& tests,
               const std::function<bool(const Program&)>& goes_on) {
  program.expectations.clear();
  make_names_unique(program);
  return Reducer(std::move(program), device, tests, goes_on).run();
}

}  // namespace gradiff
