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
// Adds what one message from a worker describes to `observed`: either a new step (a program,
// compiled call or backward pass), or a tensor of the latest step. A tensor's bytes are moved out
// of `payload`.
void read_observation(const Json& message, std::string& payload, Observations& observed);
// Copies a run's statistics, such as its time and its number of compiled calls, from the worker's
// final message `done` into `observed`. Throws GarbledReply if the run reported no step.
void read_summary(const Json& done, Observations& observed);
// Reads the result of checking a program's custom ops from the final message `done`.
std::optional<CustomOpFault> read_custom_op_fault(const Json& done);
// Reads one message that a worker sent during the float64 runs. If it holds a tensor, passes each
// run's values to `sink`. If it reports a failure, returns that failure.
std::optional<Failure> read_float64_run(const Json& message, const std::string& payload,
                                        const Float64Request& runs, const Float64Sink& sink);

// Reads an object that maps each file to a list of [number, id] pairs. Throws Json::exception.
std::vector<SourceLine> read_source_lines(const Json& by_file);

}  // namespace gradiff
