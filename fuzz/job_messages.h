#pragma once

// The messages that a job process sends to the campaign's supervisor over a socket.

#include <exception>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/observations.h"
#include "runtime/torch/process/channel.h"
#include "triage/store/runs.h"

namespace gradiff {
namespace job_message {

// A job sends this message once its engines have started.
struct Ready {
  // The version of PyTorch, and a description for the user, such as "PyTorch 2.14.1 on cpu".
  std::string torch;
  std::string engines;
  // True if PyTorch is under test but its Python is older than 3.12, so that the worker cannot
  // report which lines of PyTorch's compiler ran.
  bool lacks_line_coverage = false;
  // The backends that the job tests, which under `--backend all` are those that work.
  std::vector<std::string> backends = {};
  std::vector<SourceLine> focus_lines = {};
};

struct Progress {
  // The counts are totals since the job's process started.
  Counts counts;
  // The lines of PyTorch's compiler that the job has reached for the first time since its previous
  // progress message.
  std::vector<uint32_t> new_lines;
  size_t pending = 0;
  std::string activity;
};

// A line of text, such as a warning or news of a finding, for the supervisor to show to the user.
struct Remark {
  std::string text;
  // The id of the finding that the remark announces, or empty if it announces none.
  std::string finding = {};
};

// A job sends this message last. An empty `error` means that the job finished its work.
struct End {
  std::string error = {};
  bool is_bad_input = false;
  // True if a replacement job would fail with the same error, so that the campaign must stop.
  bool is_fatal = false;
};

}  // namespace job_message

using JobMessage =
    std::variant<job_message::Ready, job_message::Progress, job_message::Remark, job_message::End>;

void send_message(const Channel& channel, const JobMessage& message);
// Waits for a whole message. The result is empty once the job's process has ended.
std::optional<JobMessage> receive_message(const Channel& channel);

// Builds a job's last message from the exception that stopped the job. If `error` is null or is
// Interrupted, the message reports a normal end.
job_message::End end_message_for(const std::exception_ptr& error);

}  // namespace gradiff
