#pragma once

// The entry points of the command line, and its exit statuses. Each command has a file in
// commands/.

#include <cstdint>
#include <string>
#include <vector>

#include "cli/options.h"

namespace gradiff {

// Users' scripts depend on these exit statuses, so their values must never change.
enum ExitStatus : uint8_t {
  kNothingToActOn = 0,
  kSomethingToActOn = 1,
  kBadInput = 2,
  kBadEnvironment = 3,
  kCannotTell = 4,
  kInterrupted = 130,
};

// Runs the command that `arguments` name, reports any error, and returns the exit status.
int run_command_line(const std::vector<std::string>& arguments);

// Serves as `main` for a separate program, such as a benchmark, that wants gradiff's option parsing
// and error reporting.
int run_tool(std::vector<std::string> arguments, std::string usage, int (*run)(Options&));

// There is one function for each command. It declares the command's options, parses the command
// line, does the work and returns the exit status.
int check_command(Options& options);
int check_call_command(Options& options);
int coverage_command(Options& options);
int doctor_command(Options& options);
int fuzz_command(Options& options);
int generate_command(Options& options);
int known_command(Options& options);
int merge_command(Options& options);
int ops_command(Options& options);
int reduce_command(Options& options);
int replay_command(Options& options);
int triage_command(Options& options);

}  // namespace gradiff
