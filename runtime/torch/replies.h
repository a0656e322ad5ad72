#pragma once

#include <optional>
#include <stdexcept>

#include "runtime/engine.h"
#include "runtime/torch/process/channel.h"

// The reading of what workers answer. The code under test shares a worker's memory, so nothing in
// a reply is trusted.
namespace gradiff {

class GarbledReply : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

bool is_last_reply(const Json& message);

// Each of these throws GarbledReply.

Failure read_failure(const Json& json);
// Adds a step, or a tensor of the latest step, and takes the payload.
void read_observation(const Json& message, std::string& payload, Observations& observed);
// Adds what a run's last message says of the whole. Afterwards there is at least one step.
void read_summary(const Json& done, Observations& observed);
// Gives a tensor's twins to the sink. A step yields its failure, if it has one.
std::optional<Failure> read_float64_run(const Json& message, const std::string& payload,
                                        const Float64Request& runs, const Float64Sink& sink);

}  // namespace gradiff
