#pragma once

// The messages that a job process sends to the campaign's supervisor over a socket.

#include <exception>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/torch/process/channel.h"
#include "triage/store/runs.h"

namespace gradiff {
namespace job_message {

// A job sends this message once its engines have started.
struct Ready {
  // A description of the engines for the user, such as "PyTorch 2.14.1 on cpu".
  std::string engines;
  // True if PyTorch is under test but its Python is too old to trace the compiler's lines.
  bool lacks_line_coverage = false;
};

struct Progress {
  // The counts are totals since the job's process started.
  Counts counts;
  // The compiler's lines that the job has first reached since its previous report.
  std::vector<uint32_t> new_lines;
  size_t pending = 0;
  std::string activity;
};

// The supervisor shows a remark's text to the user.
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

// Describes the exception that stopped a job. A null `error` or an interruption is a normal end.
job_message::End end_message_for(const std::exception_ptr& error);

}  // namespace gradiff
