#include "cli/stored_target.h"

#include <fmt/core.h>

#include "cli/shared_options.h"
#include "program/target/setting_trust.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/store/store.h"

namespace gradiff {
namespace {

[[noreturn]] void refuse(const Setting& refused, const Finding& finding, const Path& folder) {
  const auto as_option = [](const Setting& each) {
    return "--config " + shell_quote(printable(each.name + "=" + each.value));
  };
  throw InputError(fmt::format(
      "{} sets {}, which could choose a program to run or a file to write, so it is not taken "
      "from a file.\nIf you trust these settings, give them on the command line: {}",
      printable((folder / "finding.json").string()), printable(refused.name),
      join(map_to_vector(finding.settings, as_option), " ")));
}

std::optional<Finding> finding_beside(const Path& program, Output& output) {
  if (!is_case_of_finding(program)) return std::nullopt;
  try {
    return load_finding(program.parent_path() / "finding.json");
  } catch (const InputError& error) {
    output.warner()(fmt::format("{}; running its case without it", error.what()));
    return std::nullopt;
  }
}

}  // namespace

bool is_case_of_finding(const Path& program) {
  return program.filename() == "case.prog" &&
         std::filesystem::exists(program.parent_path() / "finding.json");
}

Target target_of(const Finding& finding, const Path& folder, const std::vector<Setting>& given) {
  Target target = finding.target();
  for (Setting& setting : target.settings) {
    const auto replacement = std::ranges::find(given, setting.name, &Setting::name);
    if (replacement != given.end()) {
      setting = *replacement;
    } else if (!is_plain_data(setting)) {
      refuse(setting, finding, folder);
    }
  }
  return target;
}

std::vector<Target> targets_for_case(const Path& program, const std::vector<std::string>& backends,
                                     const Options& options, Output& output) {
  const std::optional<Finding> finding = finding_beside(program, output);
  return map_to_vector(backends, [&](const std::string& backend) {
    Target target = read_target(options, backend);
    // The native engines and PyTorch have no settings in common. So a finding's stored settings are
    // ignored if it was found on one of the two and now runs on the other.
    if (!finding || target.is_native() != finding->target().is_native()) return target;
    if (!options.has("mode")) target.mode = finding->mode;
    if (!options.has("config"))
      target.settings = target_of(*finding, program.parent_path(), {}).settings;
    if (!options.has("reference")) target.reference = finding->reference;
    return target;
  });
}

}  // namespace gradiff
