#include "cli/commands.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {
namespace {

struct Command {
  std::string_view name;
  std::string_view operands;
  std::string_view summary;
  std::string_view example;
  int (*run)(Options&);
};

constexpr std::array<Command, 11> kCommands{{
    {"fuzz", "", "Search for programs on which torch.compile and eager disagree",
     "--backend all --time 600", fuzz_command},
    {"check", "SCRIPT.py [-- ARGS...]",
     "Tell whether torch.compile changes a script's results by more than rounding",
     "train.py -- --steps 3", check_command},
    {"replay", "PATH...",
     "Run saved programs or a campaign's findings again, and check their verdicts", "corpus",
     replay_command},
    {"reduce", "FILE.prog", "Shrink a diverging program and write a repro for it",
     "case.prog --backend inductor --out smaller", reduce_command},
    {"triage", "DIR", "List, show, mark and promote a campaign's findings",
     "gradiff-out --html findings.html", triage_command},
    {"coverage", "DIR", "Show which lines of PyTorch's compiler a campaign has reached",
     "gradiff-out --focus torch/_inductor/scheduler.py", coverage_command},
    {"known", "[NAME]", "List the bugs and limits of PyTorch that gradiff knows, or show one",
     "zeros-for-none", known_command},
    {"merge", "DIR...", "Combine several campaign folders into one", "--out all shard-0 shard-1",
     merge_command},
    {"generate", "", "Print or save random programs", "--seed 1 --format python", generate_command},
    {"ops", "", "List the ops and features that programs are made of", "--json", ops_command},
    {"doctor", "", "Check that gradiff works on this machine and with this PyTorch",
     "--python ~/nightly/bin/python", doctor_command},
}};

std::string overview() {
  std::string text =
      "gradiff finds programs on which torch.compile and eager PyTorch disagree.\n\n"
      "Usage: gradiff COMMAND [OPTIONS]\n\n";
  for (const Command& command : kCommands)
    text += fmt::format("  {:<10}{}\n", command.name, command.summary);
  return text + "\n'gradiff COMMAND --help' lists a command's options.\n";
}

// Opens /dev/null read-only in place of each closed standard stream, so that writes to the stream
// fail. Otherwise the next file or socket to be opened would take the stream's descriptor and
// receive its output.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

int run_and_flush(int (*run)(Options&), Options& options) {
  int status = kNothingToActOn;
  try {
    status = run(options);
  } catch (const Options::HelpShown&) {
  } catch (const std::system_error&) {
    // `fmt::print` throws std::system_error when a write fails. If standard output is what failed,
    // this flush throws a clearer error that says so.
    flush_standard_output();
    throw;
  }
  flush_standard_output();
  return status;
}

int dispatch(const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw InputError("expected a command\n\n" + overview());
  const std::string& name = arguments[0];
  if (name == "--version" || name == "--help" || name == "-h" || name == "help") {
    print_text(name == "--version" ? "gradiff " GRADIFF_VERSION "\n" : overview());
    return kNothingToActOn;
  }
  // The Python API starts this command. It is of no use to a person, so the help does not list it.
  if (name == "check-call") {
    Options options({arguments.begin() + 1, arguments.end()},
                    "Serves gradiff.check() in Python.\n");
    return run_and_flush(check_call_command, options);
  }
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    const auto names =
        map_to_vector(kCommands, [](const Command& each) { return std::string(each.name); });
    throw InputError(fmt::format("there is no command '{}'{}\n'gradiff --help' lists them.",
                                 printable(name), suggestion(name, names)));
  }
  Options options({arguments.begin() + 1, arguments.end()},
                  fmt::format("{}.\n\nUsage:   gradiff {} [OPTIONS] {}\nExample: gradiff {} {}\n",
                              command->summary, command->name, command->operands, command->name,
                              command->example));
  remove_abandoned_folders();
  return run_and_flush(command->run, options);
}

// Prints the exception that is being handled, also as JSON if `as_json`, and returns its exit
// status.
int report_error(bool as_json) {
  Console errors(STDERR_FILENO);
  const auto report = [&](ExitStatus status, const std::string& message) {
    errors.say("gradiff: " + message);
    try {
      if (as_json) print_json({{"error", message}});
    } catch (const StorageError&) {
      // A failure to print the JSON must not hide the error that is being reported.
    }
    return status;
  };
  try {
    throw;
  } catch (const InputError& bad_input) {
    return report(kBadInput, bad_input.what());
  } catch (const Interrupted& interruption) {
    return report(kInterrupted, interruption.what());
  } catch (const EnvironmentError& error) {
    return report(kBadEnvironment, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return report(kBadEnvironment,
                  fmt::format("{}: {}", error.path1().string(), error.code().message()));
  } catch (const std::exception& bug) {
    return report(kBadEnvironment, fmt::format("internal error, please report it: {}", bug.what()));
  }
}

}  // namespace

int run_tool(std::vector<std::string> arguments, std::string usage, int (*run)(Options&)) {
  try {
    Options options(std::move(arguments), std::move(usage));
    return run_and_flush(run, options);
  } catch (const std::exception&) {
    return report_error(false);
  }
}

int run_command_line(const std::vector<std::string>& arguments) {
  occupy_closed_streams();
  try {
    return dispatch(arguments);
  } catch (const std::exception&) {
    const auto options_end = std::ranges::find(arguments, "--");
    return report_error(std::find(arguments.begin(), options_end, "--json") != options_end);
  }
}

}  // namespace gradiff
