#pragma once

#include <optional>

#include "runtime/engine.h"
#include "runtime/torch/process/worker.h"

// The worker requests that are the same for generated programs and for users' scripts.
namespace gradiff {

// A StepListener is called with each step's message as it arrives from the worker.
using StepListener = std::function<void(const Json& step)>;

// Requests an eager or a compiled run, and collects what it produced. `done` gets the worker's last
// message, or an empty object if the worker failed.
Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step = {});

// Turns `request` into a request for the float64 `runs`, and passes their values to `sink`. Returns
// the failure, if any requested tensor is missing.
std::optional<Failure> collect_float64_runs(Worker& worker, Json request,
                                            const Float64Request& runs, double timeout_seconds,
                                            const Float64Sink& sink,
                                            const StepListener& on_step = {});

// Returns the fields of a request that tell a worker which backend to compile with.
Json backend_fields(const Target& target, int64_t block_sizes);

const char* name_of(Side side);
Json to_json(const std::vector<Setting>& settings);

}  // namespace gradiff
