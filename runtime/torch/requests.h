#pragma once

#include <optional>

#include "runtime/engine.h"
#include "runtime/torch/process/worker.h"

// The requests that programs and scripts share.
namespace gradiff {

// Told of each step as it arrives.
using StepListener = std::function<void(const Json& step)>;

// Sends a request for an eager or a compiled run. `done` gets the closing message, or stays an
// empty object if the worker failed.
Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step = {});

// Sends `request` as one for these shadow runs.
std::optional<Failure> collect_float64_runs(Worker& worker, Json request,
                                            const Float64Request& runs, double timeout_seconds,
                                            const Float64Sink& sink,
                                            const StepListener& on_step = {});

inline constexpr std::string_view kToolchainRemedy =
    "Inductor needs a C++ compiler and Python's headers, and on a GPU Triton too; 'gradiff doctor' "
    "checks each backend.";

// The fields of a request that tell a worker what to compile with.
Json backend_fields(const Target& target, int64_t block_sizes);

const char* name_of(Side side);
Json to_json(const std::vector<Setting>& settings);

}  // namespace gradiff
