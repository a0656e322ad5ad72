#include "fuzz/job.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "fuzz/search/feedback.h"
#include "fuzz/search/libfuzzer.h"
#include "fuzz/search/proposer.h"
#include "fuzz/search/time_budget.h"
#include "fuzz/triage/triager.h"
#include "generators/generate.h"
#include "generators/input_sets.h"
#include "program/python/lifter.h"
#include "program/target/block_sizes.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

constexpr int kInputSets = 12;
// A set whose bits differ needs float64 runs, which cost ten times the set itself.
constexpr int kInputSetsIfRounding = 8;
constexpr int kInterpretedInputSets = 4;
constexpr size_t kMostSkipsExplained = 10;
constexpr size_t kProgramsRemembered = 3;
constexpr double kSecondsBetweenReports = 0.25;
constexpr double kSecondsBetweenImports = 10;
// Of new programs, and only until the job has met a false assumption.
constexpr double kShareSensitive = 0.2;
// What a divergence of a new likeness and a new feature are worth, in compiler lines.
constexpr double kDivergenceYield = 50;
constexpr double kFeatureYield = 0.2;

enum Origin : uint8_t { kFresh, kBatched, kVariant };

std::optional<Program> parse_input(std::string_view text) {
  // libFuzzer starts from inputs of its own.
  return text.starts_with("gradiff") ? std::optional(parse(text)) : std::nullopt;
}

int compiled_ops(const Program& program) { return op_count({.functions = program.functions}); }

// The program itself, and copies that the same compiled code can run.
std::vector<Program> variants_of(const Program& program, const Target& target, Rng& rng) {
  // The native engines compile each trial anew, so a new program is the better use of their time.
  if (!uses_torch(target)) return {program};
  if (!target.is_interpreted()) return input_sets(program, kInputSets, target.device, rng);
  std::vector<Program> variants = input_sets(program, kInterpretedInputSets, target.device, rng);
  for (Program& variant : std::span(variants).subspan(1))
    set_block_sizes(variant, rng.between(1, 999));
  return variants;
}

// One of the things that a job divides its time among.
struct Lane {
  // What the user asked for, and what stands in for that here: itself, or its screen.
  Target target;
  Target runs_on;
  Proposer proposer;
};

std::vector<Lane> lanes_for(const Plan& plan, Device device) {
  const Selection selection = plan.selection(device);
  std::vector<Lane> lanes;
  for (const Target& target : plan.targets) {
    lanes.push_back({target, target, {selection, target, plan.is_guided}});
    // What is recorded must run without gradiff's worker.
    const bool may_screen = plan.is_guided && plan.record.empty();
    if (const std::optional<Target> screen = may_screen ? passes_only_target(target) : std::nullopt)
      lanes.push_back({target, *screen, {selection, *screen, true}});
  }
  return lanes;
}

class Job final : public FuzzTarget {
 public:
  Job(Plan& plan, const Store& store, const Channel& supervisor)
      : plan_(plan), store_(store), supervisor_(supervisor) {
    EnginePool& pool = engines_->pool();
    import_corpus();
    for (Program& seed : plan.seeds) {
      seed.expectations.clear();
      backlog_.push_back(print(seed));
    }
    const PyTorch* torch = pool.torch();
    send_message(
        supervisor,
        job_message::Ready{pool.describe(), torch != nullptr && !torch->info().can_trace_lines()});
    clock_ = {};
    pool.on_wait([this] { tick(); });
  }

  std::string vary(std::string_view input, std::string_view other, uint32_t seed) override {
    std::string varied;
    guarded([&] {
      turn_ = {};
      if (plan_.jobs > 1 && plan_.seconds && since_import_.seconds() > kSecondsBetweenImports)
        import_corpus();
      // Without a clock, the same seed must give the same programs on the same backends.
      lane_ = plan_.seconds ? lane_shares_.next() : counts_.programs % lanes_.size();
      origin_ = kFresh;
      if (backlog_.empty()) {
        varied = print(propose(input, other, seed));
      } else {
        // The user's own programs deserve the real backend.
        if (lanes_[lane_].runs_on != lanes_[lane_].target) --lane_;
        varied = std::move(backlog_.front());
        backlog_.pop_front();
      }
    });
    return varied;
  }

  std::vector<uint32_t> run(std::string_view input) override {
    Feedback::Gain gain;
    guarded([&] {
      const std::optional<Program> program = parse_input(input);
      if (!program) return;
      const auto stored = stored_lines_.find(hash64(input));
      if (stored == stored_lines_.end()) {
        gain = explore(*program, hash64(input));
      } else {
        gain = note(*program, std::exchange(stored->second, {}));
      }
      if (backlog_.empty()) triager_->work();
    });
    return gain.counters;
  }

  std::optional<int> finish_if_done() override {
    const bool is_spent = (plan_.seconds && clock_.seconds() >= *plan_.seconds) ||
                          (plan_.runs && counts_.programs >= *plan_.runs);
    if (!stopped_ && !is_spent && !interrupted()) return std::nullopt;
    guarded([&] { triager_->work(); });
    report();
    // The process ends without unwinding.
    search_.reset();
    triager_.reset();
    engines_.reset();
    send_message(supervisor_, end_message_for(error_));
    return 0;
  }

 private:
  // What was learnt from running one program on all its input sets.
  struct Outcome {
    bool is_valid = false;
    bool diverges = false;
    bool is_news = false;
    std::vector<uint32_t> lines = {};
  };

  // Runs `work`, and turns what it throws into the job's end.
  void guarded(const std::function<void()>& work) {
    try {
      if (!stopped_) work();
    } catch (const std::exception&) {
      stopped_ = true;
      error_ = std::current_exception();
    }
  }

  void tick() {
    const std::optional<double> deadline =
        triager_->deadline() ? triager_->deadline() : plan_.seconds;
    if (deadline && clock_.seconds() > *deadline) throw Interrupted();
    if (since_report_.seconds() > kSecondsBetweenReports) report();
  }

  void report() {
    since_report_ = {};
    job_message::Progress progress{counts_, std::exchange(unreported_lines_, {}),
                                   triager_->pending(), triager_->activity()};
    progress.counts.job_seconds = clock_.seconds();
    triager_->add_counts(progress.counts);
    send_message(supervisor_, progress);
  }

  // What earlier runs and other jobs kept goes to libFuzzer with its feedback, and is not run
  // again.
  void import_corpus() {
    since_import_ = {};
    for (const std::string& name : store_.corpus_names()) {
      if (!imported_.insert(name).second) continue;
      std::optional<CorpusEntry> entry = store_.load_entry(name, engines_->pool().torch_version());
      if (!entry) continue;
      backlog_.push_back(print(entry->program));
      stored_lines_[hash64(backlog_.back())] = std::move(entry->lines);
    }
  }

  Program propose(std::string_view input, std::string_view other, uint32_t seed) {
    // The corpus's size sets a resumed campaign on another course than the first run took.
    Rng rng = rng_for(plan_.seed + imported_.size(), seed);
    Proposer& proposer = lanes_[lane_].proposer;
    if (triager_->has_seen_false_assumption()) proposer.leave_false_assumptions();
    const size_t origin = plan_.seconds && plan_.is_guided
                              ? origins_.next()
                              : rng.weighted({2, 1, plan_.is_guided ? 1.5 : 0});
    if (const std::optional<Program> parent =
            origin == kVariant ? parse_input(input) : std::nullopt) {
      origin_ = kVariant;
      const std::optional<Program> donor = parse_input(other);
      return proposer.variant(*parent, donor ? &*donor : nullptr, rng);
    }
    std::optional<Program> sensitive =
        rng.chance(kShareSensitive) ? proposer.sensitive(rng) : std::nullopt;
    if (sensitive) return *std::move(sensitive);
    origin_ = origin == kBatched ? kBatched : kFresh;
    return origin == kBatched ? proposer.batched(rng) : proposer.fresh(rng);
  }

  Feedback::Gain note(const Program& program, const std::vector<uint32_t>& lines) {
    Feedback::Gain gain = feedback_.add(features_of(program, engines_->pool().device()), lines);
    append(unreported_lines_, gain.new_lines);
    return gain;
  }

  Feedback::Gain explore(const Program& program, uint64_t hash) {
    Rng rng(hash);
    const Outcome outcome = test(program, lanes_[lane_], rng);
    lanes_[lane_].proposer.note(program, outcome.diverges);
    Feedback::Gain gain = outcome.is_valid ? note(program, outcome.lines) : Feedback::Gain{};
    if (gain.any())
      imported_.insert(
          store_.add_to_corpus({program, gain.new_lines}, engines_->pool().torch_version()));
    // Its variants would mostly diverge in the same way.
    if (outcome.diverges) gain.counters.clear();
    // The first programs reach what any would, so a windfall counts for less than its size.
    const double yield = std::sqrt(static_cast<double>(gain.new_lines.size()) +
                                   kFeatureYield * static_cast<double>(gain.new_features) +
                                   (outcome.is_news ? kDivergenceYield : 0));
    lane_shares_.record(lane_, turn_.seconds(), yield);
    origins_.record(origin_, turn_.seconds(), yield);
    recent_.push_back(program);
    if (recent_.size() > kProgramsRemembered) recent_.pop_front();
    return gain;
  }

  Outcome test(const Program& program, const Lane& lane, Rng& rng) {
    const Target& target = lane.runs_on;
    search_->forget();
    Outcome outcome;
    int sets = 0;
    for (Program& variant : variants_of(program, target, rng)) {
      const bool is_first = !outcome.is_valid;
      const std::unique_ptr<Trial> trial = search_->prepare(variant, target);
      const Observations eager = trial->run(Side::kEager);
      counts_.programs += is_first ? 1 : 0;
      counts_.torch_seconds += eager.seconds;
      if (const std::optional<Failure>& failure = eager.failure()) {
        if (failure->kind == Failure::Kind::kUnsupported) note_skip(failure->message);
        counts_.inconclusive += failure->kind == Failure::Kind::kNoMemoryLeft ? 1 : 0;
        break;
      }
      outcome.is_valid = true;
      counts_.valid += is_first ? 1 : 0;

      const Observations compiled = trial->run(Side::kCompiled);
      append(outcome.lines, compiled.new_lines);
      record(variant, target, is_first);
      counts_.torch_seconds += compiled.seconds;
      counts_.compiles += is_first ? 1 : 0;
      counts_.compiled_ops += is_first ? compiled_ops(program) : 0;
      ++counts_.comparisons;

      const Stopwatch watch;
      const Judgement judgement = judge(*trial, eager, compiled);
      counts_.judging_seconds += watch.seconds();
      if ((judgement.agrees() || judgement.diverges()) && target == lane.target)
        ++counts_.conclusive[target.backend];
      counts_.inconclusive += judgement.verdict == Verdict::kInconclusive ? 1 : 0;
      counts_.not_compiled += judgement.verdict == Verdict::kNotCompiled ? 1 : 0;
      if (judgement.verdict == Verdict::kSkipped) note_skip(judgement.reason);
      // A failure that only a second run shows comes from the first run's leftovers, unless the
      // block sizes have changed.
      if (judgement.diverges() && (is_first || !compiled.failure() || target.is_interpreted())) {
        outcome.diverges = true;
        outcome.is_news =
            triager_->take(*search_, {std::move(variant), judgement}, target, lane.target, recent_);
      }
      // Further input sets are worth running only while they reuse the compiled code.
      const bool is_comparable = judgement.agrees() || judgement.verdict == Verdict::kInconclusive;
      if (!is_comparable || (!is_first && compiled.graphs_built > 0)) break;
      if (++sets >= kInputSetsIfRounding && judgement.verdict != Verdict::kAgree) break;
    }
    return outcome;
  }

  void note_skip(const std::string& reason) {
    ++counts_.skipped;
    if (skip_reasons_.size() < kMostSkipsExplained && skip_reasons_.insert(reason).second)
      send_message(supervisor_, job_message::Remark{"skipped a program: " + reason});
  }

  void record(const Program& program, const Target& target, bool is_first) const {
    if (plan_.record.empty()) return;
    const Lifted lifted = lift(program, target);
    const Json line{{"definitions", is_first ? Json(lifted.definitions) : Json()},
                    {"run", lifted.run}};
    append_to_file(plan_.record, line.dump() + "\n");
  }

  Plan& plan_;
  const Store& store_;
  const Channel& supervisor_;
  Stopwatch clock_;
  std::optional<Engines> engines_{std::in_place, plan_.engines, plan_.targets};
  std::unique_ptr<Engine> search_ = engines_->pool().make_engine(true);
  std::optional<Triager> triager_{std::in_place, plan_, *engines_, store_, supervisor_, clock_};

  Feedback feedback_;
  std::vector<Lane> lanes_ = lanes_for(plan_, engines_->pool().device());
  TimeBudget lane_shares_{lanes_.size()};
  TimeBudget origins_{3};
  // Of the program that libFuzzer was last given.
  size_t lane_ = 0;
  Origin origin_ = kFresh;
  Stopwatch turn_;
  std::deque<Program> recent_;

  // Program texts to hand to libFuzzer before any new one.
  std::deque<std::string> backlog_;
  // By the hash of its text, each stored program's lines until libFuzzer has had them.
  std::unordered_map<uint64_t, std::vector<uint32_t>> stored_lines_;
  std::set<std::string> imported_;
  Stopwatch since_import_;

  Counts counts_;
  std::set<std::string> skip_reasons_;
  std::vector<uint32_t> unreported_lines_;
  Stopwatch since_report_;
  bool stopped_ = false;
  std::exception_ptr error_;
};

}  // namespace

void run_job(Plan plan, const Path& folder, const Channel& supervisor) {
  try {
    const Store store = Store::open(folder, [&](const std::string& text) {
      send_message(supervisor, job_message::Remark{text});
    });
    Job job(plan, store, supervisor);
    run_libfuzzer(job, plan.seed, folder / "logs" / fmt::format("job-{}", plan.job));
  } catch (const std::exception&) {
    job_message::End end = end_message_for(std::current_exception());
    // What stops a job from starting will stop the next.
    end.is_fatal = true;
    send_message(supervisor, end);
  }
  std::_Exit(0);
}

}  // namespace gradiff
