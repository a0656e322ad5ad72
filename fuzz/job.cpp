#include "fuzz/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fuzz/corpus.h"
#include "fuzz/feedback/domains.h"
#include "fuzz/focus/focus.h"
#include "fuzz/reporter.h"
#include "fuzz/runner.h"
#include "fuzz/search/choice_weights.h"
#include "fuzz/search/libfuzzer.h"
#include "fuzz/search/proposer.h"
#include "fuzz/search/scheduler.h"
#include "fuzz/start_up_test.h"
#include "fuzz/statistics.h"
#include "fuzz/triage/triager.h"
#include "generators/generate.h"
#include "program/text/text.h"
#include "runtime/torch/samples/opinfo.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr double kSecondsBetweenImports = 10;
// The scheduler gives more time to whatever earns more reward. A newly reached compiler line earns
// 1, and a divergence unlike those that triage already has earns this much.
constexpr double kNewDivergenceReward = 50;
// One in this many generated programs has its C++ kernels built by Inductor itself, because the
// quick build cannot show a bug that needs the C++ compiler's optimiser.
constexpr uint64_t kProgramsPerUsualBuild = 80;

// Reads the installed compiler's settings and patterns. A release whose internals cannot be read
// is still worth testing, so the campaign then goes on without them.
std::optional<InstalledCompiler> inspect(EnginePool& pool, const Plan& plan,
                                         const Channel& supervisor) {
  if (pool.torch() == nullptr) return std::nullopt;
  try {
    return inspect_compiler(*pool.torch(), std::ranges::any_of(plan.targets, &Target::is_inductor));
  } catch (const EnvironmentError& error) {
    send_message(supervisor, job_message::Remark{fmt::format(
                                 "this PyTorch's settings and patterns cannot be read, so programs "
                                 "will not use them: {}",
                                 error.what())});
    return std::nullopt;
  }
}

std::vector<SampledOp> find_custom_ops(EnginePool& pool, const Channel& supervisor) {
  if (pool.torch() == nullptr) return {};
  std::vector<SampledOp> ops = inspect_custom_ops(*pool.torch());
  for (const SampledOp& op : ops) {
    if (!op.limitation.empty()) send_message(supervisor, job_message::Remark{op.limitation});
  }
  return ops;
}

OpInfo find_opinfo(EnginePool& pool, const Channel& supervisor) {
  const auto remark = [&](const std::string& text) {
    send_message(supervisor, job_message::Remark{text});
  };
  OpInfo opinfo = read_opinfo(pool.torch()->options().python, pool.device(), remark);
  if (!opinfo.absence.empty()) remark(opinfo.warning());
  return opinfo;
}

// An import may exist only to change PyTorch, so one that adds nothing to test is just pointed out.
// It is an error if it defines ops, and the campaign could test neither those nor a backend.
void require_users_code_is_tested(EnginePool& pool, const Plan& plan,
                                  const std::vector<SampledOp>& ops, const Channel& supervisor) {
  const auto is_usable = [](const SampledOp& op) { return !op.samples.empty(); };
  if (plan.engines.torch.imports.empty() || pool.torch() == nullptr ||
      std::ranges::any_of(plan.targets, &Target::is_third_party) ||
      std::ranges::any_of(ops, is_usable))
    return;
  if (!ops.empty()) throw InputError("--import: " + printable(ops[0].limitation));
  send_message(supervisor, job_message::Remark{"--import defines no op. If it defines a backend, "
                                               "name that with --backend, or it is not tested."});
}

Focus find_focus(EnginePool& pool, const Plan& plan) {
  if (plan.focus.empty()) return {};
  if (pool.torch() == nullptr) throw InputError("--focus needs one of PyTorch's backends");
  if (!pool.torch()->info().can_trace_lines())
    throw EnvironmentError("--focus traces lines, for which --python must be 3.12 or later");
  const auto paths = map_to_vector(plan.focus, [](const FocusPart& part) { return part.path; });
  return {plan.focus, list_source_lines(*pool.torch(), paths)};
}

// Stores how many lines each file of the compiler has, so that a report needs no PyTorch.
void note_compiler_files(PyTorch& torch, const Store& store) {
  const TorchInfo& info = torch.info();
  if (info.can_trace_lines() && !store.has_compiler_files(info.version))
    store.add_compiler_files(count_source_lines(torch), info.version);
}

// One of a campaign's parallel searches. It has no loop of its own: libFuzzer calls `next_input`
// and `run` in turn until `is_done` is true.
class Job {
 public:
  // Starts the engines. `plan` is not const, because they write the device that they chose into
  // each of its targets, and may remove targets.
  Job(Plan& plan, const Store& store, const Channel& supervisor)
      : plan_(plan),
        engines_(plan.engines, plan.targets),
        focus_(find_focus(engines_.pool(), plan)),
        installed_(inspect(engines_.pool(), plan, supervisor)),
        custom_ops_(find_custom_ops(engines_.pool(), supervisor)),
        search_engine_(engines_.pool().make_engine(Tracing{focus_.files()})),
        triager_(plan, engines_, store, supervisor, clock_),
        scheduler_(plan),
        choice_weights_(plan.targets.size()),
        runner_(*search_engine_, statistics_, plan.record),
        corpus_(store, engines_.pool().device(), engines_.pool().torch_version()),
        reporter_(supervisor) {
    EnginePool& pool = engines_.pool();
    job_message::Ready ready{
        .torch = pool.torch_version(), .engines = pool.describe(), .focus_lines = focus_.lines()};
    for (const Target& target : plan.targets) {
      Selection selection = plan.selection(pool.device());
      selection.aim_at(target, installed_ ? &*installed_ : nullptr);
      selection.offer_custom_ops(custom_ops_);
      if (!uses_native(target) && selection.wants_opinfo()) {
        if (!opinfo_) opinfo_ = find_opinfo(pool, supervisor);
        selection.offer_opinfo(opinfo_->ops, opinfo_->absence);
      }
      if (pool.torch() != nullptr && pool.torch()->is_imported(target.backend))
        test_start_up(*pool.make_engine(), selection, target);
      focus_.steer(selection);
      if (plan.is_guided) {
        selection.learn_choices_from([this, index = proposers_.size()](const std::string& choice) {
          return choice_weights_[index].weight(choice);
        });
      }
      proposers_.emplace_back(selection, target, plan.is_guided, &triager_.repeats());
      ready.backends.push_back(target.backend);
    }
    require_users_code_is_tested(pool, plan, custom_ops_, supervisor);
    if (plan.job == 0 && pool.torch() != nullptr) note_compiler_files(*pool.torch(), store);
    corpus_.import_stored();
    for (const Program& seed : plan.seeds) corpus_.queue_seed(seed);

    ready.lacks_line_coverage = pool.torch() != nullptr && !pool.torch()->info().can_trace_lines();
    send_message(supervisor, ready);
    for (const std::string& reason : engines_.skipped_backends())
      send_message(supervisor, job_message::Remark{reason});
    clock_ = {};
    pool.on_wait([this] { while_waiting(); });
  }

  // Chooses the backend for the next run, and returns the text of the program to run on it.
  std::string next_input(std::string_view parent, std::string_view donor, uint32_t seed) {
    import_if_due();
    turn_ = {.target = scheduler_.next_target(), .is_queued = corpus_.has_queued()};
    if (turn_.is_queued) return corpus_.take_queued();
    Proposer& proposer = proposers_[turn_.target];
    if (triager_.has_seen_false_assumption()) proposer.leave_false_assumptions();
    // The corpus's size is mixed into the seed, so that a campaign that is resumed with the same
    // `--seed` does not generate the same programs again.
    Rng rng = rng_for(plan_.seed + corpus_.size(), seed);
    const Strategy wanted = scheduler_.next_strategy(turn_.target, rng);
    const Program* focused = focus_.draw_parent(rng);
    const std::string chosen_parent = focused != nullptr ? print(*focused) : std::string(parent);
    const Proposal proposal = propose(proposer, wanted, chosen_parent, donor, rng);
    turn_.strategy = proposal.strategy;
    turn_.choices = proposal.generated.choices;
    return print(proposal.generated.program);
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
    size_t target = 0;
    // True for a program from the user's `--corpus` or from the campaign folder.
    bool is_queued = false;
    Strategy strategy = Strategy::kFresh;
    std::vector<std::string> choices = {};
    Stopwatch watch = {};
  };

  Corpus::Gain test(const Program& program, Rng rng) {
    const Target& planned = plan_.targets[turn_.target];
    const bool is_usual_build =
        turn_.is_queued || (statistics_.counts().programs + 1) % kProgramsPerUsualBuild == 0;
    const Target target = is_usual_build ? planned : with_quick_build(planned);
    RunResult result = runner_.run(program, target, rng);
    if (result.skip_reason) reporter_.explain_skip(*result.skip_reason);
    const bool diverges = result.diverged.has_value();
    double reward = hand_to_triage(result, target) ? kNewDivergenceReward : 0;
    proposers_[turn_.target].note(program, diverges);
    triager_.repeats().add_program(program);
    if (!turn_.is_queued) append(result.lines, test_rejected_programs(target, rng));

    Corpus::Gain gain = result.is_valid || !result.lines.empty()
                            ? corpus_.add(program, result.lines)
                            : Corpus::Gain{};
    // Mutants of a diverging program would mostly repeat its bug, so libFuzzer must not keep it.
    const bool may_be_mutated = result.is_valid && !diverges;
    if (!may_be_mutated) gain.counters.clear();
    reward += plan_.focus.empty() ? reward_for(gain.new_signals)
                                  : focus_.record(program, result.lines, may_be_mutated);
    // Without a time limit, a seed must always give the same programs, so timings are ignored.
    choice_weights_[turn_.target].record(turn_.choices, reward,
                                         plan_.seconds ? turn_.watch.seconds() : 1);
    scheduler_.record(turn_.target, turn_.strategy, turn_.watch.seconds(), reward);
    return gain;
  }

  // Tests a few extra programs that eager should reject, and returns the lines that they reached.
  std::vector<SourceLine> test_rejected_programs(const Target& target, Rng& rng) {
    std::vector<SourceLine> lines;
    for (const Program& program : proposers_[turn_.target].rejected(rng)) {
      RunResult result = runner_.run_rejected(program, target);
      hand_to_triage(result, target);
      append(lines, std::move(result.lines));
    }
    return lines;
  }

  // Returns whether the result has a divergence that is unlike those that triage already has.
  bool hand_to_triage(const RunResult& result, const Target& target) {
    return result.diverged &&
           triager_.take(*search_engine_, {result.diverged->program, result.diverged->judgement},
                         target, result.diverged->before);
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
  Focus focus_;
  std::optional<InstalledCompiler> installed_;
  std::vector<SampledOp> custom_ops_;
  std::optional<OpInfo> opinfo_;
  std::unique_ptr<Engine> search_engine_;
  Triager triager_;
  Scheduler scheduler_;
  // `proposers_[i]` makes the programs that run on `plan_.targets[i]`.
  std::vector<Proposer> proposers_;
  std::vector<ChoiceWeights> choice_weights_;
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
