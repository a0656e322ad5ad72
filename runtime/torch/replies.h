#pragma once

#include <optional>
#include <stdexcept>

#include "runtime/engine.h"
#include "runtime/torch/process/channel.h"

// Parses the messages that workers send. The code under test can corrupt a worker's memory, so
// every reply is validated, and each `read_` function throws GarbledReply for an invalid one.
namespace gradiff {

class GarbledReply : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Whether this is the "done" message that ends the replies to a request.
bool is_last_reply(const Json& message);

Failure read_failure(const Json& json);
// Adds the step, or the latest step's tensor, that `message` describes. A tensor's bytes are moved
// out of `payload`.
void read_observation(const Json& message, std::string& payload, Observations& observed);
// Reads a run's totals from its last message. If this returns, `observed` has at least one step.
void read_summary(const Json& done, Observations& observed);
// Reads one message of a float64 run. A tensor's values go to `sink`, and a step's failure, if it
// has one, is returned.
std::optional<Failure> read_float64_run(const Json& message, const std::string& payload,
                                        const Float64Request& runs, const Float64Sink& sink);

}  // namespace gradiff
