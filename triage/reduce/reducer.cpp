#include "triage/reduce/reducer.h"

#include <algorithm>
#include <future>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <utility>

#include "program/text/text.h"
#include "support/containers.h"
#include "support/interrupt.h"
#include "triage/reduce/chunks.h"
#include "triage/reduce/details.h"
#include "triage/reduce/outputs.h"
#include "triage/reduce/repair.h"
#include "triage/reduce/structure.h"
#include "triage/reduce/values.h"

namespace gradiff {
namespace {

// A program with at most `kFewOps` ops and `kFewStatements` statements skips the bisection in
// chunks.h. At that size, removing statements one by one takes hardly more tests.
constexpr int kFewOps = 40;
constexpr size_t kFewStatements = 120;
// The bisection of a large program stops once the program has at most this many statements.
constexpr size_t kShrunkSize = 24;
// If a large program's compiled functions return at most this many results, the reducer first tries
// keeping each result alone, which takes fewer tests than bisecting the statements.
constexpr size_t kFewResults = 32;
constexpr int kMostOpsToSplit = 150;

// Prints a program with standard names and with all seeds set to 0, so that the reducer can
// recognise a program that it has already tried. Each new input gets a new seed, so if seeds were
// compared, two edits that undo each other could alternate for ever.
std::string canonical_text(Program program) {
  for (Statement& input : program.declarations) {
    if (input.has(Trait::kSeeded)) input["seed"] = 0;
  }
  renumber(program);
  return print(program);
}

Edits keep_one_of_few_results(const Program& program, Device device) {
  Edits edits = keep_one_result(program, device);
  return edits.size() <= kFewResults ? edits : Edits{};
}

class Reducer {
 public:
  Reducer(Program program, Device device, const std::vector<StillFails>& tests,
          const std::function<bool(const Program&)>& goes_on)
      : device_(device),
        strictness_(passes(program, device, Strictness::kStrict) ? Strictness::kStrict
                                                                 : Strictness::kLenient),
        size_limit_(std::max(limits::kStatements, program_size(program))),
        tests_(tests),
        goes_on_(goes_on),
        result_{std::move(program)},
        best_text_(canonical_text(result_.program)),
        tried_{best_text_} {}

  Reduced run(Effort effort) {
    const std::vector<Pass> structure{keep_one_result,   cut_tail,          drop_autocast,
                                      shorten_losses,    shorten_functions, replace_with_inputs,
                                      remove_statements, flatten,           simplify_constructs,
                                      inline_numbers,    pass_captures};
    std::vector<Pass> details{replace_with_extreme_inputs,
                              require_grad_without_writes,
                              reset_options,
                              plain_ops,
                              simplify_inputs,
                              shrink_shapes};
    append(details, structure);
    try {
      report();
      decide_about_dead_ops();
      // Some settings make every compile several times slower, so they are the first to go.
      apply(drop_settings);
      if (is_small_enough_to_split()) apply(keep_one_subgraph);
      shrink_large_program();
      // Statements are removed before the remaining ops and inputs are simplified. Removing them
      // decides the finding's signature, and makes every later test cheaper.
      reach_fixpoint(structure);
      // The smallest program so far may need an op whose result is unused in order to fail.
      // `repair` would remove that op from every later candidate, so that none would fail. In that
      // case, go on with unused ops kept.
      if (dead_ops_ == DeadOps::kRemove && needs_repair()) {
        dead_ops_ = DeadOps::kKeep;
        reach_fixpoint(structure);
      }
      if (effort == Effort::kFull) {
        reach_fixpoint(details);
      } else {
        simplify_quickly(structure);
      }
      for (const Pass pass : {fill_inputs_with_ones, spell_out_inputs, fill_inputs_with_sequences,
                              draw_inputs_uniformly})
        apply(pass);
    } catch (const Interrupted&) {
      result_.complete = false;
    }
    return std::move(result_);
  }

 private:
  // What `keep_first` does with an edit that leaves the program unchanged: skip it, or report it as
  // kept.
  enum class Unchanged : bool { kSkip, kSucceeds };

  struct Candidate {
    Program program;
    std::string text;
    // The index, in the list of edits being tried, of the edit that produced this candidate
    // program.
    size_t edit;
  };

  // Tests whether the program still fails without the ops whose results are unused. If it does not,
  // `repair` is told to keep such ops, because it would otherwise remove the failure from every
  // candidate program.
  void decide_about_dead_ops() {
    Candidate repaired = make_candidate([](Program&) {}, 0);
    if (!is_worth_testing(repaired)) return;
    if (first_that_fails({&repaired, 1})) {
      result_.program = std::move(repaired.program);
      best_text_ = std::move(repaired.text);
    } else {
      dead_ops_ = DeadOps::kKeep;
    }
  }

  void shrink_large_program() {
    const KeepFirst keep = [&](const Edits& edits) {
      return keep_first(edits, 0, Unchanged::kSucceeds);
    };
    const auto size = [&] { return program_size(result_.program); };
    const auto is_small = [&] {
      return op_count(result_.program) <= kFewOps && size() <= kFewStatements;
    };
    if (!is_small()) apply(keep_one_of_few_results);
    if (is_small()) return;
    const auto is_large = [&] { return size() > kShrunkSize; };
    while (is_large()) {
      const size_t size_before = size();
      remove_chunks(result_.program, device_, Form::kTensorOp, keep);
      if (is_large()) remove_chunks(result_.program, device_, Form::kAction, keep);
      if (is_large()) return_intermediate(result_.program, device_, keep);
      if (is_large()) apply(halve_operand_lists);
      // Stop bisecting once a round removes less than a quarter of the statements, because the
      // failure then needs most of those that are left.
      if (4 * size() > 3 * size_before) break;
    }
  }

  // A model's graph is one connected group of ops, or else has too many groups to try one by one.
  bool is_small_enough_to_split() const { return op_count(result_.program) <= kMostOpsToSplit; }

  void simplify_quickly(const std::vector<Pass>& structure) {
    bool is_changed = apply(reset_options);
    is_changed |= apply(plainest_ops);
    if (may_have_extreme_values(result_.program)) is_changed |= apply(replace_with_extreme_inputs);
    if (is_changed) reach_fixpoint(structure);
    apply(simplify_inputs);
    apply(shrink_shapes);
  }

  void reach_fixpoint(const std::vector<Pass>& passes) {
    for (size_t index = 0, idle = 0; idle < passes.size(); ++index) {
      idle = apply(passes[index % passes.size()]) ? 1 : idle + 1;
    }
  }

  // Tries all the edits of a pass, and returns whether any was kept. Keeping an edit changes the
  // program, so the pass then lists its edits again. The kept edit is no longer in that list, so
  // the next untried edit now has its index.
  bool apply(Pass pass) {
    stop_if_interrupted();
    bool progress = false;
    size_t next = 0;
    while (const auto kept = keep_first(pass(result_.program, device_), next, Unchanged::kSkip)) {
      next = *kept;
      progress = true;
    }
    return progress;
  }

  // Tests the edits from index `next` on, in parallel batches of one edit per thread. Keeps the
  // first edit after which the program still fails, and returns its index.
  std::optional<size_t> keep_first(const Edits& edits, size_t next, Unchanged unchanged) {
    while (next < edits.size()) {
      std::vector<Candidate> batch;
      std::optional<size_t> without_effect;
      for (; next < edits.size() && batch.size() < tests_.size() && !without_effect; ++next) {
        Candidate candidate = make_candidate(edits[next], next);
        if (unchanged == Unchanged::kSucceeds && candidate.text == best_text_) {
          without_effect = next;
        } else if (is_worth_testing(candidate)) {
          batch.push_back(std::move(candidate));
        }
      }
      if (const std::optional<size_t> kept = first_that_fails(batch)) {
        result_.program = std::move(batch[*kept].program);
        best_text_ = std::move(batch[*kept].text);
        report();
        return batch[*kept].edit;
      }
      if (without_effect) return without_effect;
    }
    return std::nullopt;
  }

  Candidate make_candidate(const Edit& edit, size_t index) const {
    // Ctrl-C is normally noticed while a program runs. It is checked here as well, because many
    // edits in a row may give invalid or repeated programs, which are never run.
    stop_if_interrupted();
    Program program = result_.program;
    edit(program);
    repair(program, device_, dead_ops_);
    std::string text = canonical_text(program);
    return {std::move(program), std::move(text), index};
  }

  // Whether the candidate program is valid, within the size limit, and not yet tried. This also
  // records it as tried, so a second call for an equal program returns false.
  bool is_worth_testing(const Candidate& candidate) {
    return tried_.insert(candidate.text).second && program_size(candidate.program) <= size_limit_ &&
           passes(candidate.program, device_, strictness_);
  }

  std::optional<size_t> first_that_fails(std::span<const Candidate> batch) {
    std::vector<std::future<bool>> verdicts;
    for (size_t i = 0; i < batch.size(); ++i) {
      verdicts.push_back(std::async(i == 0 ? std::launch::deferred : std::launch::async,
                                    std::cref(tests_[i]), std::cref(batch[i].program)));
    }
    result_.attempts += static_cast<int>(batch.size());
    std::optional<size_t> first;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!verdicts[i].get()) continue;
      // Only the batch's first failing program is kept. Any other failing one is removed from the
      // set of tried programs, so that a later edit that produces it again can still be kept.
      if (first) tried_.erase(batch[i].text);
      first = first.value_or(i);
    }
    return first;
  }

  bool needs_repair() const {
    Program repaired = result_.program;
    repair(repaired, device_, DeadOps::kRemove);
    return repaired != result_.program;
  }

  void report() const {
    if (goes_on_ && !goes_on_(result_.program)) throw Interrupted();
  }

  Device device_;
  Strictness strictness_;
  // The most statements that a candidate program may have. An edit can add more inputs than it
  // removes ops, and the parser would refuse to read a stored case that had grown past its limit.
  size_t size_limit_;
  const std::vector<StillFails>& tests_;
  const std::function<bool(const Program&)>& goes_on_;
  Reduced result_;
  DeadOps dead_ops_ = DeadOps::kRemove;
  // The smallest failing program so far, as `canonical_text` prints it.
  std::string best_text_;
  // Every program that has been tested or found invalid, as `canonical_text` prints it.
  std::unordered_set<std::string> tried_;
};

}  // namespace

Reduced reduce(Program program, Device device, const std::vector<StillFails>& tests,
               const std::function<bool(const Program&)>& goes_on, Effort effort) {
  program.expectations.clear();
  make_names_unique(program);
  // An edit may turn any use of a function into a call, which only parses below the definition.
  sort_functions(program);
  return Reducer(std::move(program), device, tests, goes_on).run(effort);
}

}  // namespace gradiff
