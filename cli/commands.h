#pragma once

#include <string>
#include <vector>

#include "cli/options.h"

namespace gradiff {

// Part of the contract with users' scripts.
enum ExitStatus : uint8_t {
  kNothingToActOn = 0,
  kSomethingToActOn = 1,
  kBadInput = 2,
  kBadEnvironment = 3,
  kCannotTell = 4,
  kInterrupted = 130,
};

int run_command_line(const std::vector<std::string>& arguments);

// The whole of `main` for another program with options, such as a benchmark.
int run_tool(std::vector<std::string> arguments, std::string usage, int (*run)(Options&));

// Each declares its options, parses the command line and does its work.
int check_command(Options& options);
int doctor_command(Options& options);
int fuzz_command(Options& options);
int generate_command(Options& options);
int merge_command(Options& options);
int ops_command(Options& options);
int reduce_command(Options& options);
int replay_command(Options& options);
int triage_command(Options& options);

}  // namespace gradiff
