#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "program/checker.h"
#include "program/expectation.h"
#include "program/text.h"
#include "runtime/torch/engine.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/store.h"
#include "triage/wording.h"

namespace gradiff {
namespace {

struct File {
  Path path;
  Program program;
  // A finding's own, which apply unless the command line gives others.
  std::optional<Finding> finding = {};
};

// A campaign's findings, and not the programs that it kept only to vary them.
std::vector<Path> cases_under(const Path& path) {
  const bool is_campaign = is_campaign_folder(path);
  std::vector<Path> files = program_files(is_campaign ? path / "findings" : path);
  std::erase_if(files, [&](const Path& file) {
    const Path folder = file.parent_path();
    const bool is_hit = folder.filename() == "hits" &&
                        std::filesystem::exists(folder.parent_path() / "finding.json");
    return (is_hit && file != path && folder != path) ||
           (is_campaign && file.extension() != ".prog");
  });
  if (files.empty() && !is_campaign)
    throw InputError(fmt::format("{} holds no .prog file", path.string()));
  return files;
}

std::vector<File> load_files(const std::vector<std::string>& operands, Output& output) {
  std::vector<File> files;
  for (const std::string& operand : operands) {
    for (const Path& path : cases_under(operand)) {
      File& file = files.emplace_back(File{path, load_program(path)});
      const Path beside = path.parent_path() / "finding.json";
      try {
        if (path.filename() == "case.prog" && std::filesystem::exists(beside))
          file.finding = load_finding(beside);
      } catch (const InputError& error) {
        output.progress.say(fmt::format("{}; replaying its case without it", error.what()));
      }
    }
  }
  return files;
}

std::vector<Target> targets_for(const File& file, const Options& options, Device device) {
  std::vector<std::string> named = expected_backends(file.program);
  if (named.empty()) named = {options.has("mode") ? "inductor" : "aot_eager"};
  return map_to_vector(options.has("backend") ? options.texts("backend") : named,
                       [&](const std::string& backend) {
                         Target target = read_target(options, device);
                         target.backend = backend;
                         if (file.finding && !options.has("mode")) target.mode = file.finding->mode;
                         if (file.finding && !options.has("config"))
                           target.settings = file.finding->settings;
                         return target;
                       });
}

Explanation replay(PyTorch& torch, Engine& engine, const Program& program, const Target& target) {
  try {
    check(program, target.device, Rigor::kLenient);
  } catch (const ProgramError& error) {
    return {{Verdict::kSkipped,
             fmt::format("autocast on {} gives it other dtypes: line {}: {}",
                         name_of(target.device), error.location().line, error.what())}};
  }
  torch.prepare(target);
  return explain(engine, program, target);
}

bool is_as_expected(const Explanation& explanation, const Expectation& expected) {
  const Judgement& judgement = explanation.judgement;
  if (expected.verdict == "any" || judgement.verdict == Verdict::kSkipped) return true;
  if (expected.verdict == "agree") return judgement.agrees();
  const auto has_name = [&](const Cause& cause) { return cause.name == expected.cause; };
  return name_of(judgement.verdict) == expected.verdict &&
         (!expected.cause || std::ranges::any_of(explanation.causes, has_name));
}

}  // namespace

int replay_command(Options& options) {
  add_target_options(options, "those that each file expects something of, else aot_eager");
  options.add_flag("verbose", "explain every case, and not only unexpected ones");
  add_torch_options(options);
  options.parse("a .prog file or a folder", SIZE_MAX);
  Output output(options);
  const std::vector<File> files = load_files(options.operands(), output);
  read_targets(options, Device::kCpu, {"inductor"});

  output.progress.status("starting PyTorch");
  PyTorch torch(read_torch_options(options));
  TorchEngine engine(torch);
  nlohmann::json cases = nlohmann::json::array();
  int unexpected = 0;
  int skipped = 0;
  for (const File& file : files) {
    for (const Target& target : targets_for(file, options, torch.device())) {
      torch.on_wait = [&] {
        output.progress.status(fmt::format("{} on {}", file.path.string(), target.backend));
      };
      const Explanation explanation = replay(torch, engine, file.program, target);
      torch.on_wait = {};
      const Expectation expected = expectation_for(file.program, target, torch.info().version);
      const bool ok = is_as_expected(explanation, expected);
      unexpected += ok ? 0 : 1;
      skipped += explanation.judgement.verdict == Verdict::kSkipped ? 1 : 0;
      const std::string remark =
          ok ? ""
             : fmt::format("  UNEXPECTED: should {}{}",
                           expected.verdict == "agree" || expected.verdict == "diverge"
                               ? expected.verdict
                               : "be " + expected.verdict,
                           expected.cause ? " through " + *expected.cause : "");
      output.say(printable(fmt::format("{:<13}{} ({}){}", name_of(explanation.judgement.verdict),
                                       file.path.string(), target.backend, remark)));
      if (!ok || files.size() == 1 || options.has("verbose"))
        output.say_paragraphs(in_words(explanation));
      nlohmann::json& entry = cases.emplace_back(explanation);
      entry.update({{"path", file.path},
                    {"backend", target.backend},
                    {"expected", expected.verdict},
                    {"as_expected", ok}});
    }
  }
  output.say(fmt::format("{} on {}: {} as expected, {} unexpected, {} skipped",
                         counted(cases.size(), "case"), torch.describe(),
                         cases.size() - unexpected - skipped, unexpected, skipped));
  if (output.json) {
    print_json({{"cases", cases},
                {"unexpected", unexpected},
                {"skipped", skipped},
                {"torch", torch.info().version},
                {"device", name_of(torch.device())}});
  }
  return unexpected > 0 ? kSomethingToActOn : kNothingToActOn;
}

}  // namespace gradiff
