#include "runtime/torch/process/worker.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "runtime/torch/requests.h"
#include "support/clock.h"
#include "support/error.h"

namespace gradiff {
namespace {

// Thrown to stop waiting for a worker's reply when the worker has exceeded its time or memory
// limit.
struct LimitReached {
  Failure failure;
};

}  // namespace

Worker::Worker(PyTorch& torch)
    : torch_(torch), child_(torch.launcher().spawn(to_json(torch.imports()))) {}

Worker::~Worker() {
  try {
    if (!reaped_) torch_.launcher().reap(child_.pid);
  } catch (const EnvironmentError&) {
    ::kill(-child_.pid, SIGKILL);
  }
  std::error_code ignored;
  std::filesystem::remove_all(child_.folder, ignored);
}

std::optional<Failure> Worker::exchange(const Json& request, double timeout_seconds,
                                        const Listener& listen, Json& done) {
  torch_.keep_waiting();
  usable_ = false;
  Stopwatch silence;
  const auto watchdog = [&] {
    torch_.keep_waiting();
    if (silence.seconds() > timeout_seconds) {
      throw LimitReached{
          {Failure::Kind::kHang, "", fmt::format("no progress in {:g} s", timeout_seconds)}};
    }
    if (const uint64_t limit = torch_.options().memory_bytes; resident_bytes() > limit) {
      throw LimitReached{{Failure::Kind::kOutOfMemory, "",
                          fmt::format("more than {} MB of memory", limit >> 20U)}};
    }
  };
  try {
    std::string payload;
    if (!child_.channel.send(request)) return explain_death();
    while (child_.channel.receive(done, payload, watchdog)) {
      usable_ = is_last_reply(done);
      if (usable_) return std::nullopt;
      if (on_read_input && done.contains("type") && done["type"] == "read_input") {
        on_read_input();
        if (!child_.channel.send({{"op", "go_on"}})) break;
      } else {
        listen(done, payload);
      }
      silence = {};
    }
    return explain_death();
  } catch (const LimitReached& limit) {
    return limit.failure;
  } catch (const GarbledReply& garbled) {
    return Failure{Failure::Kind::kCrash, "a garbled reply", garbled.what()};
  }
}

Failure Worker::explain_death() {
  constexpr size_t kLinesOfOutput = 12;
  reaped_ = true;
  const int status = torch_.launcher().reap(child_.pid);
  // SIGKILL is taken to come from the kernel's out-of-memory killer, since a crash in PyTorch
  // raises other signals.
  if (status == -SIGKILL)
    return {Failure::Kind::kNoMemoryLeft, "SIGKILL", "the system killed the worker"};
  const char* signal = status < 0 ? ::sigabbrev_np(-status) : nullptr;
  return {Failure::Kind::kCrash,
          signal != nullptr ? fmt::format("SIG{}", signal) : fmt::format("exit status {}", status),
          output_tail(child_.folder / "output", kLinesOfOutput)};
}

uint64_t Worker::resident_bytes() const {
  uint64_t total_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", child_.pid)) >> total_pages >> resident_pages;
  return resident_pages * ::sysconf(_SC_PAGESIZE);
}

}  // namespace gradiff
