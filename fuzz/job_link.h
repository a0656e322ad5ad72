#pragma once

// What a job tells the supervisor, over a socket.

#include <exception>
#include <optional>
#include <variant>

#include "runtime/torch/process/channel.h"
#include "triage/store/runs.h"

namespace gradiff {
namespace job_news {

struct Ready {
  // "PyTorch 2.14.1 on cpu".
  std::string pool;
  // Whether PyTorch is under test, but its Python cannot trace lines.
  bool lacks_lines = false;
};

struct Progress {
  // Since this process started.
  Counts counts;
  // Since the last report.
  std::vector<uint32_t> new_lines;
  size_t pending = 0;
  std::string activity;
};

struct Remark {
  std::string text;
  // Set if it announces a finding.
  std::string finding = {};
};

// The job's last word. With no message, it has done its part.
struct End {
  std::string error = {};
  bool is_bad_input = false;
  // Whether another job would only meet the same.
  bool is_fatal = false;
};

}  // namespace job_news

using JobNews = std::variant<job_news::Ready, job_news::Progress, job_news::Remark, job_news::End>;

void tell(const Channel& channel, const JobNews& news);
// Waits for a whole message. Nothing once the job has gone.
std::optional<JobNews> hear(const Channel& channel);

// Null is a job that ends well, as one that is interrupted does.
job_news::End end_by(const std::exception_ptr& error);

}  // namespace gradiff
