#include "fuzz/campaign.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/feedback.h"
#include "generators/generate.h"
#include "generators/input_sets.h"
#include "generators/mutate.h"
#include "program/checker.h"
#include "program/text.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "triage/judge.h"

namespace gradiff {
namespace {

constexpr int kInputSets = 8;
// New programs reach further than mutants, which stay near what the corpus already does.
constexpr double kShareOfNewPrograms = 0.65;
// A reduction that is under way when time is up gets this long, and its write-up as long again.
constexpr double kGraceSeconds = 15;

std::optional<Program> parse_input(std::string_view text) {
  // libFuzzer starts from inputs of its own.
  return text.starts_with("gradiff") ? std::optional(parse(text)) : std::nullopt;
}

}  // namespace

Campaign::Campaign(CampaignOptions options, Engine& search, Engine& triage, Store& store,
                   Console& console, Finish finish)
    : options_(std::move(options)),
      search_(search),
      triage_(triage),
      store_(store),
      console_(console),
      finish_(std::move(finish)),
      deadline_(options_.seconds),
      seconds_by_target_(options_.targets.size()) {
  for (const Program& program : store_.corpus()) {
    backlog_.push_back(print(program));
    stored_.insert(hash64(backlog_.back()));
  }
  for (Program& seed : options_.seeds) {
    seed.expectations.clear();
    backlog_.push_back(print(seed));
  }
  for (Suspect& waiting : store_.pending()) {
    const bool runnable = std::ranges::find(options_.targets, waiting.backend, &Target::backend) !=
                          options_.targets.end();
    if (runnable)
      queue_.push({std::move(waiting), "left by an earlier run", DivergenceKind::kStructure});
  }
  options_.investigation.on_progress = [this](int ops) {
    activity_ = "reducing, " + counted(ops, "op") + " left";
  };
  options_.investigation.on_cut_short = [this] { deadline_ = seconds() + kGraceSeconds; };
}

std::string Campaign::vary(std::string_view input, std::string_view other, uint32_t seed) {
  std::string varied;
  if (!backlog_.empty()) {
    varied = std::move(backlog_.front());
    backlog_.pop_front();
    return varied;
  }
  guarded([&] {
    // The corpus's size sets a resumed campaign on another course than the first run took.
    Rng rng = rng_for(options_.seed + stored_.size(), seed);
    const std::optional<Program> parent = parse_input(input);
    const std::optional<Program> donor = parse_input(other);
    std::optional<Program> child;
    if (parent && !rng.chance(kShareOfNewPrograms)) {
      child = donor && rng.chance(0.5) ? splice(*parent, *donor, options_.selection, rng)
                                       : mutate(*parent, options_.selection, rng);
    }
    varied = print(child ? *child : generate(options_.selection, rng).program);
  });
  return varied;
}

std::vector<uint32_t> Campaign::run(std::string_view input) {
  std::vector<uint32_t> feedback;
  guarded([&] {
    const std::optional<Program> program = parse_input(input);
    if (!program) return;
    const uint64_t hash = hash64(input);
    if (stored_.contains(hash)) {
      feedback = keep_if_new(*program, true);
      return;
    }
    const size_t target = next_target();
    const Stopwatch watch;
    Rng rng(hash);
    if (test(*program, options_.targets[target], rng)) feedback = keep_if_new(*program, false);
    seconds_by_target_[target] += watch.seconds();
    // Only an urgent suspect takes triage past a third of the time.
    triage(options_.seconds && 3 * triage_seconds_ > seconds());
  });
  return feedback;
}

std::optional<int> Campaign::finish_if_done() {
  if (!stopped_ && !budget_is_spent() && !interrupted()) return std::nullopt;
  console_.clear_status();
  search_.restart();
  triage_.restart();
  return finish_(error_);
}

void Campaign::tick() {
  if (deadline_ && seconds() > *deadline_) throw Interrupted();
  const std::string budget = options_.seconds ? fmt::format(" of {:g}", *options_.seconds) : "";
  console_.status(fmt::format("{:.0f}{} s: {}, {} comparisons, {}{}{}", seconds(), budget,
                              counted(counts_.programs, "program"), counts_.comparisons,
                              counted(new_findings_.size(), "new finding"),
                              queue_.size() > 0 ? fmt::format(", {} to triage", queue_.size()) : "",
                              activity_.empty() ? "" : "; " + activity_));
}

bool Campaign::budget_is_spent() const {
  return (options_.seconds && seconds() >= *options_.seconds) ||
         (options_.runs && counts_.programs >= *options_.runs);
}

void Campaign::guarded(const std::function<void()>& work) {
  try {
    if (!stopped_) work();
  } catch (const Interrupted&) {
    stopped_ = true;
  } catch (const std::exception&) {
    stopped_ = true;
    error_ = std::current_exception();
  }
}

size_t Campaign::next_target() const {
  // Without a clock, the same seed must give each program the same backend.
  if (!options_.seconds) return counts_.programs % options_.targets.size();
  return std::ranges::min_element(seconds_by_target_) - seconds_by_target_.begin();
}

bool Campaign::test(const Program& program, const Target& target, Rng& rng) {
  search_.forget();
  bool is_first = true;
  for (Program& variant : input_sets(program, kInputSets, target.device, rng)) {
    const std::unique_ptr<Trial> trial = search_.prepare(variant, target);
    const Observations eager = trial->run(Side::kEager);
    counts_.programs += is_first ? 1 : 0;
    if (eager.failure()) return !is_first;
    counts_.valid += is_first ? 1 : 0;
    const Observations compiled = trial->run(Side::kCompiled);
    counts_.compiles += is_first ? 1 : 0;
    ++counts_.comparisons;
    const Judgement judgement = judge(*trial, eager, compiled);
    counts_.inconclusive += judgement.verdict == Verdict::kInconclusive ? 1 : 0;
    counts_.not_compiled += judgement.verdict == Verdict::kNotCompiled ? 1 : 0;
    if (judgement.diverges()) {
      // A failure that only a second run shows comes from the first run's leftovers.
      if (is_first || !compiled.failure())
        suspect(std::move(variant), target, *judgement.divergence);
      break;
    }
    // Further input sets are worth running only while they reuse the compiled code.
    if (judgement.verdict == Verdict::kNotCompiled || (!is_first && compiled.graphs_built > 0))
      break;
    is_first = false;
  }
  return true;
}

void Campaign::suspect(Program program, const Target& target, Divergence divergence) {
  std::vector<Cause> causes;
  if (divergence.kind != DivergenceKind::kException) {
    AssumptionExperiment experiment = try_true_assumption(search_, program, target);
    if (experiment.cause) causes.push_back(*std::move(experiment.cause));
    if (experiment.remainder) {
      program = std::move(experiment.remainder->first);
      divergence = *experiment.remainder->second.divergence;
    }
  }
  const std::string signature = early_signature(program, divergence, causes);
  const Finding* known = store_.with_signature(signature, target.device);
  if (known != nullptr && known->reduced) return store_.add_hit(known->id, program);
  TriageQueue::Entry entry{{std::move(program), target.backend},
                           signature.empty() ? divergence.symptom : signature,
                           divergence.kind};
  store_.add_pending(entry.suspect);
  queue_.push(std::move(entry));
}

void Campaign::triage(bool only_urgent) {
  if (options_.seconds && budget_is_spent()) return;
  while (const std::optional<TriageQueue::Entry> entry = queue_.take(only_urgent)) {
    const Stopwatch watch;
    activity_ = "confirming a divergence";
    if (options_.seconds) deadline_ = *options_.seconds + kGraceSeconds;
    try {
      investigate_one(*entry);
    } catch (const Interrupted&) {
      queue_.push(*entry);
      throw;
    }
    deadline_ = options_.seconds;
    activity_.clear();
    triage_seconds_ += watch.seconds();
    if (options_.seconds) break;
  }
}

void Campaign::investigate_one(const TriageQueue::Entry& entry) {
  const Suspect& suspect = entry.suspect;
  const Target& target = *std::ranges::find(options_.targets, suspect.backend, &Target::backend);
  Judgement first;
  const std::optional<Case> found =
      investigate(triage_, suspect.program, target, options_.investigation, first);
  if (!found) {
    ++counts_.unconfirmed;
    store_.add_unconfirmed(suspect);
    store_.remove_pending(suspect);
    return;
  }
  const Finding& finding = found->finding;
  if (store_.add(*found, suspect.program)) {
    new_findings_.push_back(finding.id);
    console_.say(fmt::format("{:.0f} s: found {} ({}): {}", seconds(), finding.id,
                             counted(finding.op_count, "op"), finding.title));
  }
  // A case that was cut short stays pending, so that the next run finishes it.
  if (finding.reduced || !budget_is_spent()) {
    store_.remove_pending(suspect);
  } else {
    queue_.push(entry);
  }
  for (const TriageQueue::Entry& alike :
       queue_.take_all(finding.reduced ? finding.signature : "")) {
    store_.add_hit(finding.id, alike.suspect.program);
    store_.remove_pending(alike.suspect);
  }
}

std::vector<uint32_t> Campaign::keep_if_new(const Program& program, bool is_stored) {
  std::vector<uint32_t> feedback = feedback_of(program, options_.selection.device());
  const size_t known = feedback_seen_.size();
  feedback_seen_.insert(feedback.begin(), feedback.end());
  if (feedback_seen_.size() > known && !is_stored) store_.add_to_corpus(program);
  return feedback;
}

}  // namespace gradiff
