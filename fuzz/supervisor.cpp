#include "fuzz/supervisor.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>
#include <set>

#include "fuzz/job.h"
#include "generators/generate.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/machine.h"
#include "support/text.h"

namespace gradiff {
namespace {

// A job that is still running this long after Ctrl-C is killed. Its findings are already on disk.
constexpr double kSecondsToStop = 3;
// The campaign stops if a job dies this many times in a row without running a program.
constexpr int kMostFailedStarts = 5;
// The supervisor samples the campaign's progress over time. When it has more samples than this, it
// drops every second one.
constexpr size_t kMostHistorySamples = 400;

// What the supervisor knows about one job. If the job's process dies, its replacement uses the same
// `Slot`.
struct Slot {
  pid_t pid = -1;
  Channel channel{};
  job_message::Progress progress = {};
  std::optional<job_message::End> end = {};
  // The totals (programs, comparisons and so on) of this job's earlier processes, which have ended.
  Counts earlier = {};
  int failed_starts = 0;

  bool is_running() const { return pid > 0; }
};

class Supervisor {
 public:
  Supervisor(const Plan& plan, const Store& store, Console& console)
      : plan_(plan), store_(store), console_(console), claim_(store.claim()), slots_(plan.jobs) {
    result_.run = {fmt::format("{}-{:x}", plan.seed, std::random_device()()), std::time(nullptr)};
    findings_ = list_folder(store.folder() / "findings").size();
  }

  CampaignResult run() {
    for (unsigned job = 0; job < plan_.jobs; ++job) start(job);
    while (std::ranges::any_of(slots_, &Slot::is_running)) {
      if (interrupted()) stop();
      if (since_stop_ && since_stop_->seconds() > kSecondsToStop) signal_all(SIGKILL);
      receive_messages();
      show_status();
      if (clock_ && clock_->seconds() > next_save_seconds_) save();
    }
    console_.clear_status();
    if (clock_) save();
    return std::move(result_);
  }

 private:
  Plan plan_for_job(unsigned job) const {
    Plan part = plan_;
    part.job = job;
    const Counts& earlier = slots_[job].earlier;
    if (job > 0 || earlier.restarts > 0)
      part.seed = rng_for(plan_.seed, earlier.restarts * plan_.jobs + job).next();
    if (part.seconds && clock_) *part.seconds -= clock_->seconds();
    if (part.runs) {
      const uint64_t share = *plan_.runs / plan_.jobs + (job < *plan_.runs % plan_.jobs ? 1 : 0);
      part.runs = share - std::min(share, earlier.programs);
    }
    part.seeds.clear();
    // A restarted job gets none of the user's programs, because one of those may have killed it.
    for (size_t i = job; earlier.restarts == 0 && i < plan_.seeds.size(); i += plan_.jobs)
      part.seeds.push_back(plan_.seeds[i]);
    return part;
  }

  void start(unsigned job) {
    auto [ours, theirs] = Channel::open();
    const pid_t supervisor = ::getpid();
    const pid_t pid = ::fork();
    if (pid < 0) throw EnvironmentError("cannot start a job: " + last_error());
    if (pid > 0) {
      slots_[job].pid = pid;
      slots_[job].channel = std::move(ours);
      return;
    }
    // The job gets its own process group, so that the terminal's Ctrl-C reaches only the
    // supervisor, which then sends the job a single SIGTERM.
    ::setpgid(0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != supervisor) std::_Exit(0);
    claim_ = Descriptor();
    if (const std::vector<std::string> gpus = visible_gpus(); gpus.size() > 1) {
      ::setenv("CUDA_VISIBLE_DEVICES", gpus[job % gpus.size()].c_str(), 1);
    }
    run_job(plan_for_job(job), store_.folder(), Channel(std::move(theirs)));
  }

  void signal_all(int signal) const {
    for (const Slot& slot : slots_) {
      if (slot.is_running()) ::kill(slot.pid, signal);
    }
  }

  void stop(const std::exception_ptr& error = {}) {
    if (!result_.error) result_.error = error;
    if (since_stop_) return;
    since_stop_.emplace();
    signal_all(SIGTERM);
  }

  void receive_messages() {
    constexpr int kMilliseconds = 200;
    std::vector<pollfd> waiting = map_to_vector(slots_, [](const Slot& slot) {
      return pollfd{slot.channel.descriptor(), POLLIN, 0};
    });
    if (::poll(waiting.data(), waiting.size(), kMilliseconds) <= 0) return;
    for (unsigned job = 0; job < slots_.size(); ++job) {
      if (waiting[job].revents == 0) continue;
      if (const std::optional<JobMessage> message = receive_message(slots_[job].channel)) {
        std::visit([&](const auto& each) { handle(slots_[job], each); }, *message);
      } else {
        reap_and_restart(job);
      }
    }
  }

  void handle(Slot& /*slot*/, const job_message::Ready& ready) {
    if (clock_) return;
    clock_.emplace();
    result_.backends = ready.backends;
    result_.run.tested = {ready.torch, ready.engines, ready.backends};
    result_.focus_lines = ready.focus_lines;
    console_.say(fmt::format(
        "Fuzzing {} against {}, {}, {}, seed {}, into {}", join(ready.backends),
        plan_.targets[0].reference.empty() ? "eager" : plan_.targets[0].reference + " eager",
        ready.engines, counted(plan_.jobs, "job"), plan_.seed, store_.folder().string()));
    if (ready.lacks_line_coverage) {
      console_.say(
          "This Python is older than 3.12, so only program features guide the search, and not the "
          "compiler's lines.");
    }
  }

  void handle(Slot& slot, const job_message::Progress& progress) {
    slot.progress = progress;
    result_.lines.insert(progress.new_lines.begin(), progress.new_lines.end());
  }

  void handle(Slot& /*slot*/, const job_message::Remark& remark) {
    if (!remark.finding.empty()) {
      result_.new_findings.push_back(remark.finding);
      ++findings_;
    }
    // Each distinct message is shown only once, because all jobs read the same campaign folder and
    // would each warn about any damaged file in it.
    if (shown_remarks_.insert(remark.text).second)
      console_.say(printable(fmt::format("{:.0f} s: {}", seconds(), remark.text)));
  }

  void handle(Slot& slot, const job_message::End& end) { slot.end = end; }

  void reap_and_restart(unsigned job) {
    Slot& slot = slots_[job];
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(slot.pid, &status, 0));
    job_message::End end = slot.end.value_or(
        job_message::End{WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status))
                                             : fmt::format("exit status {}", WEXITSTATUS(status))});
    const Counts counts = slot.progress.counts;
    slot = {.earlier = slot.earlier += counts,
            .failed_starts = counts.programs == 0 ? slot.failed_starts + 1 : 0};
    if (end.error.empty() || since_stop_) return;
    if (end.is_bad_input) return stop(std::make_exception_ptr(InputError(end.error)));
    if (end.is_fatal || slot.failed_starts >= kMostFailedStarts)
      return stop(std::make_exception_ptr(EnvironmentError(end.error)));
    ++slot.earlier.restarts;
    const bool has_time = !plan_.seconds || seconds() < *plan_.seconds;
    console_.say(printable(fmt::format("{:.0f} s: job {} died ({}){}", seconds(), job, end.error,
                                       has_time ? "; starting another" : "")));
    if (has_time) start(job);
  }

  double seconds() const { return clock_ ? clock_->seconds() : 0; }

  Counts totals() const {
    Counts counts;
    for (const Slot& slot : slots_) (counts += slot.earlier) += slot.progress.counts;
    return counts;
  }

  void show_status() {
    if (!clock_) return console_.status("starting");
    const uint64_t programs = totals().programs;
    std::string text = fmt::format("{} ({:.1f}/s)", counted(programs, "program"),
                                   static_cast<double>(programs) / seconds());
    if (!result_.lines.empty()) text += fmt::format(", {} lines", result_.lines.size());
    text += ", " + counted(findings_, "finding");
    size_t pending = 0;
    std::string activity;
    for (const Slot& slot : slots_) {
      pending += slot.progress.pending;
      if (activity.empty()) activity = slot.progress.activity;
    }
    if (pending > 0) text += fmt::format(", {} to triage", pending);
    if (plan_.seconds)
      text += fmt::format(", {:.0f} s left", std::max(0.0, *plan_.seconds - seconds()));
    console_.status(text + (activity.empty() ? "" : "; " + activity));
  }

  void save() {
    Run& run = result_.run;
    run.seconds = seconds();
    run.counts = totals();

    run.history.push_back(
        {std::round(run.seconds * 10) / 10, run.counts.programs, result_.lines.size(), findings_});
    if (run.history.size() > kMostHistorySamples) {
      std::erase_if(run.history,
                    [index = 0](const Run::Moment&) mutable { return index++ % 2 == 1; });
    }
    next_save_seconds_ = run.seconds + std::clamp(2 * run.seconds / kMostHistorySamples, 2.0, 60.0);
    try {
      store_.save(run);
    } catch (const StorageError&) {
      stop(std::current_exception());
    }
  }

  const Plan& plan_;
  const Store& store_;
  Console& console_;
  Descriptor claim_;
  std::vector<Slot> slots_;
  // The campaign's clock starts when the first job is ready, so PyTorch's start-up is not counted.
  std::optional<Stopwatch> clock_;
  std::optional<Stopwatch> since_stop_;
  double next_save_seconds_ = 0;

  size_t findings_ = 0;
  std::set<std::string> shown_remarks_;
  CampaignResult result_;
};

}  // namespace

CampaignResult supervise(const Plan& plan, const Store& store, Console& console) {
  return Supervisor(plan, store, console).run();
}

}  // namespace gradiff
