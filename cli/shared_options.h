#pragma once

// Options that several commands take. An `add_` function declares a group of options, and the
// matching `read_` function returns their values.

#include <string>
#include <vector>

#include "cli/options.h"
#include "generators/selection.h"
#include "triage/confirm/engines.h"

namespace gradiff {

void add_torch_options(Options& options);
// Reads `--python`, `--device`, `--timeout`, `--memory` and `--import`, and installs the Ctrl-C
// handler that lets workers stop cleanly. Throws InputError if `--python` is given more than once.
TorchOptions read_torch_options(const Options& options);

// Declares `--import`, which `add_torch_options` does too.
void add_import_option(Options& options);
// Returns the ops that the imports define. It starts PyTorch for that, if `--import` is given.
std::vector<SampledOp> read_custom_ops(const Options& options, std::optional<Device> device);
// Loads a `.prog` file. Throws InputError if it calls a custom op and no `--import` is given.
Program load_runnable_program(const Path& path, const Options& options);

void add_known_option(Options& options);
KnownCauses read_known_causes(const Options& options);

// Declares `--known`, `--reference`, `--baseline` and the options of `add_torch_options`. A command
// with these options accepts several `--python`, to see other PyTorch versions' verdicts.
void add_engine_options(Options& options);
EngineOptions read_engine_options(const Options& options);

// Declares `--backend`, `--mode` and `--config`. The help shows `default_help` as the default
// backend.
void add_target_options(Options& options, const std::string& default_help);
// Returns the target for `backend`, with the `--mode`, `--config` and `--reference` from the
// command line. Its device is the CPU for now; starting the engines sets the real device.
Target read_target(const Options& options, const std::string& backend);
// Returns a target for each `--backend`, or for each of `defaults` if none was given. Throws
// InputError if `--mode` or a `--config` applies to none of the targets.
std::vector<Target> read_targets(const Options& options, const std::vector<std::string>& defaults);
inline constexpr std::string_view kAllBackends = "all";
// Like `read_targets`, but `--backend all` stands for all of PyTorch's backends that gradiff knows.
std::vector<Target> read_targets_with_all(const Options& options,
                                          const std::vector<std::string>& defaults);

void add_selection_options(Options& options);
Selection read_selection(const Options& options, Device device);

// Declares `--jobs`, whose help reads "how many <what> at once".
void add_jobs_option(Options& options, const std::string& what);
unsigned read_jobs(const Options& options);

void add_same_option(Options& options);

// Lists the `.prog` files and the subfolders in `folder`, sorted. Links to folders are left out,
// because following them could loop.
std::vector<Path> programs_and_subfolders(const Path& folder);

// Lists all the `.prog` files under a folder, sorted. If `path` is a file, the list holds only
// `path`.
std::vector<Path> program_files(const Path& path);

}  // namespace gradiff
