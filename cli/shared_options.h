#pragma once

#include <string>
#include <vector>

#include "cli/options.h"
#include "generators/features.h"
#include "program/spelling.h"
#include "runtime/torch/pytorch.h"
#include "triage/investigate.h"

// Options that several commands take. Each `add_` has its `read_`.
namespace gradiff {

void add_torch_options(Options& options);
// Also makes Ctrl-C stop the workers in good order.
TorchOptions read_torch_options(const Options& options);

// `default_backend` completes "(default: ...)".
void add_target_options(Options& options, const std::string& default_backend);
// With `--mode` and `--config`, but no backend.
Target read_target(const Options& options, Device device);
// One for each `--backend`, or else for each of `defaults`.
std::vector<Target> read_targets(const Options& options, Device device,
                                 const std::vector<std::string>& defaults);

void add_selection_options(Options& options);
Selection read_selection(const Options& options, Device device);

void add_repro_options(Options& options);
InvestigationOptions read_repro_options(const Options& options, const PyTorch& torch);

// The `.prog` files under a folder, in order, or the file itself.
std::vector<Path> program_files(const Path& path);

}  // namespace gradiff
