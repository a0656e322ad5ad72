#include "fuzz/job.h"

#include <fmt/core.h>

#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fuzz/corpus.h"
#include "fuzz/feedback/domains.h"
#include "fuzz/reporter.h"
#include "fuzz/runner.h"
#include "fuzz/search/libfuzzer.h"
#include "fuzz/search/proposer.h"
#include "fuzz/search/scheduler.h"
#include "fuzz/statistics.h"
#include "fuzz/triage/triager.h"
#include "generators/generate.h"
#include "program/text/text.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr double kSecondsBetweenImports = 10;
// The scheduler gives more time to whatever earns more reward. A newly reached compiler line earns
// 1, and a divergence unlike those that triage already has earns this much.
constexpr double kNewDivergenceReward = 50;

// One of a campaign's parallel searches. It has no loop of its own: libFuzzer calls `next_input`
// and `run` in turn until `is_done` is true.
class Job {
 public:
  // Starts the engines. `plan` is not const, because they write the device that they chose into
  // each of its targets.
  Job(Plan& plan, const Store& store, const Channel& supervisor)
      : plan_(plan),
        engines_(plan.engines, plan.targets),
        search_engine_(engines_.pool().make_engine(/*traces_lines=*/true)),
        triager_(plan, engines_, store, supervisor, clock_),
        scheduler_(plan),
        runner_(*search_engine_, statistics_, plan.record),
        corpus_(store, engines_.pool().device(), engines_.pool().torch_version()),
        reporter_(supervisor) {
    EnginePool& pool = engines_.pool();
    const Selection selection = plan.selection(pool.device());
    for (const Route& route : scheduler_.routes())
      proposers_.emplace_back(selection, route.runs_on, plan.is_guided);
    corpus_.import_stored();
    for (const Program& seed : plan.seeds) corpus_.queue_seed(seed);

    const bool lacks_lines = pool.torch() != nullptr && !pool.torch()->info().can_trace_lines();
    send_message(supervisor, job_message::Ready{pool.describe(), lacks_lines});
    clock_ = {};
    pool.on_wait([this] { while_waiting(); });
  }

  // Chooses the backend for the next run, or that backend's passes-only form, and returns the text
  // of the program to run on it.
  std::string next_input(std::string_view parent, std::string_view donor, uint32_t seed) {
    turn_ = {};
    import_if_due();
    const uint64_t programs_run = statistics_.counts().programs;
    if (corpus_.has_queued()) {
      // A queued program may come from the user's `--corpus`, so it must get a full run on the
      // backend and never a passes-only run.
      turn_.route = scheduler_.next_full_route(programs_run);
      return corpus_.take_queued();
    }
    turn_.route = scheduler_.next_route(programs_run);
    Proposer& proposer = proposers_[turn_.route];
    if (triager_.has_seen_false_assumption()) proposer.leave_false_assumptions();
    // The corpus's size is mixed into the seed, so that a campaign that is resumed with the same
    // `--seed` does not generate the same programs again.
    Rng rng = rng_for(plan_.seed + corpus_.size(), seed);
    const Strategy wanted = scheduler_.next_strategy(rng);
    const Proposal proposal = propose(proposer, wanted, parent, donor, rng);
    turn_.strategy = proposal.strategy;
    return print(proposal.program);
  }

  // Tests the program in `input`, lets triage work on any waiting divergences, and returns the
  // coverage counters that libFuzzer should set for the program.
  std::vector<uint32_t> run(std::string_view input) {
    const std::optional<Program> program = parse_fuzzer_input(input);
    if (!program) return {};
    std::optional<Corpus::Gain> gain = corpus_.add_if_imported(*program, input);
    if (!gain) gain = test(*program, Rng(hash64(input)));
    reporter_.add_lines(lines_among(gain->new_signals));
    if (!corpus_.has_queued()) triage();
    return std::move(gain->counters);
  }

  bool is_done() const {
    return interrupted() || (plan_.seconds && clock_.seconds() >= *plan_.seconds) ||
           (plan_.runs && statistics_.counts().programs >= *plan_.runs);
  }

  void triage() { triager_.work(); }

  void report() {
    Counts counts = statistics_.counts();
    counts.job_seconds = clock_.seconds();
    triager_.add_counts(counts);
    reporter_.report(counts, triager_.pending(), triager_.activity());
  }

 private:
  // Records where the current program runs, how it was made and how long it has taken, so that the
  // scheduler can credit those choices with the program's result.
  struct Turn {
    size_t route = 0;
    Strategy strategy = Strategy::kFresh;
    Stopwatch watch = {};
  };

  Corpus::Gain test(const Program& program, Rng rng) {
    const Route& route = scheduler_.routes()[turn_.route];
    RunResult result = runner_.run(program, route, rng);
    if (result.skip_reason) reporter_.explain_skip(*result.skip_reason);
    const bool diverges = result.diverged.has_value();
    const bool is_new_divergence = diverges && hand_to_triage(*std::move(result.diverged), route);
    proposers_[turn_.route].note(program, diverges);

    Corpus::Gain gain = result.is_valid ? corpus_.add(program, result.signals) : Corpus::Gain{};
    // Mutants of a diverging program would mostly repeat its bug, so libFuzzer must not keep it.
    if (diverges) gain.counters.clear();
    scheduler_.record(
        turn_.route, turn_.strategy, turn_.watch.seconds(),
        reward_for(gain.new_signals) + (is_new_divergence ? kNewDivergenceReward : 0));
    return gain;
  }

  // Returns whether the divergence is unlike those that triage already has.
  bool hand_to_triage(RunResult::Diverged diverged, const Route& route) {
    return triager_.take(*search_engine_,
                         {std::move(diverged.program), std::move(diverged.judgement)},
                         route.runs_on, route.target, diverged.before);
  }

  // Every few seconds, picks up the corpus programs that other jobs have stored. This depends on
  // timing, so it is skipped in a campaign without a time limit, which must be repeatable.
  void import_if_due() {
    if (plan_.jobs == 1 || !plan_.seconds || since_import_.seconds() <= kSecondsBetweenImports)
      return;
    since_import_ = {};
    corpus_.import_stored();
  }

  // The engines call this several times a second while they wait for a worker. It reports progress,
  // and throws Interrupted to cut a long compile short once the deadline has passed.
  void while_waiting() {
    const std::optional<double> deadline =
        triager_.deadline() ? triager_.deadline() : plan_.seconds;
    if (deadline && clock_.seconds() > *deadline) throw Interrupted();
    if (reporter_.is_due()) report();
  }

  const Plan& plan_;
  Stopwatch clock_;
  Engines engines_;
  std::unique_ptr<Engine> search_engine_;
  Triager triager_;
  Scheduler scheduler_;
  // `proposers_[i]` makes the programs that run on `scheduler_.routes()[i]`.
  std::vector<Proposer> proposers_;
  Statistics statistics_;
  Runner runner_;
  Corpus corpus_;
  Reporter reporter_;
  Turn turn_;
  Stopwatch since_import_;
};

// Adapts a job to libFuzzer, whose callbacks must not throw. The first exception stops the job and
// becomes its last message to the supervisor.
class GuardedJob final : public FuzzTarget {
 public:
  GuardedJob(Plan& plan, const Store& store, const Channel& supervisor)
      : job_(std::make_unique<Job>(plan, store, supervisor)), supervisor_(supervisor) {}

  std::string next_input(std::string_view parent, std::string_view donor, uint32_t seed) override {
    std::string input;
    guarded([&] { input = job_->next_input(parent, donor, seed); });
    return input;
  }

  std::vector<uint32_t> run(std::string_view input) override {
    std::vector<uint32_t> counters;
    guarded([&] { counters = job_->run(input); });
    return counters;
  }

  std::optional<int> finish_if_done() override {
    if (!error_ && !job_->is_done()) return std::nullopt;
    guarded([&] { job_->triage(); });
    job_->report();
    // The process exits without running destructors, so the job's workers are stopped here.
    job_.reset();
    send_message(supervisor_, end_message_for(error_));
    return 0;
  }

 private:
  template <class Work>
  void guarded(const Work& work) {
    try {
      if (!error_) work();
    } catch (const std::exception&) {
      error_ = std::current_exception();
    }
  }

  std::unique_ptr<Job> job_;
  const Channel& supervisor_;
  std::exception_ptr error_;
};

}  // namespace

void run_job(Plan plan, const Path& folder, const Channel& supervisor) {
  try {
    const Store store = Store::open(folder, [&](const std::string& warning) {
      send_message(supervisor, job_message::Remark{warning});
    });
    GuardedJob job(plan, store, supervisor);
    run_libfuzzer(job, plan.seed, folder / "logs" / fmt::format("job-{}", plan.job));
  } catch (const std::exception&) {
    job_message::End end = end_message_for(std::current_exception());
    // The job failed while it was starting. A restarted job would fail in the same way, so tell the
    // supervisor to end the campaign.
    end.is_fatal = true;
    send_message(supervisor, end);
  }
  std::_Exit(0);
}

}  // namespace gradiff
