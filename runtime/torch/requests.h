#pragma once

#include <optional>

#include "runtime/engine.h"
#include "runtime/torch/process/worker.h"

// The worker requests that are the same for generated programs and for users' scripts.
namespace gradiff {

// A callback that gets the worker's message about each step as it arrives. A step is a whole
// program, or one compiled call or backward pass of a script.
using StepListener = std::function<void(const Json& step)>;

// Requests an eager or a compiled run, and collects what it produced. `done` gets the worker's last
// message, or an empty object if the worker failed.
Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step = {});

// Has `worker` make the float64 `runs` of the program or script that `request` describes, and
// passes their values to `sink`. Returns a failure if the worker fails or omits a requested tensor.
std::optional<Failure> collect_float64_runs(Worker& worker, Json request,
                                            const Float64Request& runs, double timeout_seconds,
                                            const Float64Sink& sink,
                                            const StepListener& on_step = {});

// Returns the fields of a request that tell a worker which backend to compile with.
Json backend_fields(const Target& target, int64_t block_sizes);

const char* name_of(Side side);
Json to_json(const std::vector<Import>& imports);
Json to_json(const std::vector<Setting>& settings);

}  // namespace gradiff
