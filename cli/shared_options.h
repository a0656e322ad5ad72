#pragma once

// Options that several commands take. Each `add_` has its `read_`.

#include "cli/options.h"
#include "generators/selection.h"
#include "triage/confirm/engines.h"

namespace gradiff {

void add_torch_options(Options& options);
// Also makes Ctrl-C stop the workers in good order. Throws InputError for a second `--python`.
TorchOptions read_torch_options(const Options& options);

void add_known_option(Options& options);
KnownCauses read_known_causes(const Options& options);

// Both of the above, with further Pythons, `--reference` and `--baseline`.
void add_engine_options(Options& options);
EngineOptions read_engine_options(const Options& options);

// `default_backend` completes "(default: ...)".
void add_target_options(Options& options, const std::string& default_backend);
// With `--mode`, `--config` and `--reference`. The device is the CPU until a rig says otherwise.
Target read_target(const Options& options, const std::string& backend);
// One for each `--backend`, or else for each of `defaults`.
std::vector<Target> read_targets(const Options& options, const std::vector<std::string>& defaults);

void add_selection_options(Options& options);
Selection read_selection(const Options& options, Device device);

// `what` completes "how many ... at once".
void add_jobs_option(Options& options, const std::string& what);
unsigned read_jobs(const Options& options);

void add_same_option(Options& options);

// The `.prog` files under a folder, in order, or the file itself.
std::vector<Path> program_files(const Path& path);

}  // namespace gradiff
