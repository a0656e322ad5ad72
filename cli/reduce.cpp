#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "program/expectation.h"
#include "program/text.h"
#include "runtime/torch/engine.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {

int reduce_command(Options& options) {
  options.add(
      "out", "DIR",
      "where to write case.prog, repro.py and finding.json (default: gradiff-reduced/NAME)");
  add_target_options(options, "those that the file names, else aot_eager");
  add_repro_options(options);
  add_torch_options(options);
  options.parse("a .prog file", 1);
  const Path path = options.operands()[0];
  const Program program = load_program(path);
  std::error_code missing;
  if (std::filesystem::equivalent(Path(options.text("out")) / "case.prog", path, missing)) {
    throw InputError(fmt::format("--out would overwrite {}; name another folder", path.string()));
  }
  std::vector<std::string> named = expected_backends(program);
  if (named.empty()) named = {"aot_eager"};
  Output output(options);

  output.progress.status("starting PyTorch");
  PyTorch torch(read_torch_options(options));
  TorchEngine engine(torch);
  InvestigationOptions investigation = read_repro_options(options, torch);
  investigation.renumber = false;
  int ops = op_count(program);
  investigation.on_progress = [&](int left) { ops = left; };
  investigation.on_cut_short = resume_after_interrupt;
  torch.on_wait = [&] {
    output.progress.status(
        fmt::format("reducing, {} left; Ctrl-C keeps the best so far", counted(ops, "op")));
  };

  std::string verdicts;
  for (const Target& target : read_targets(options, torch.device(), named)) {
    torch.prepare(target);
    Judgement first;
    const std::optional<Case> found = investigate(engine, program, target, investigation, first);
    if (!found) {
      verdicts +=
          fmt::format("\n  {} on {}: {}", name_of(first.verdict), target.backend, first.reason);
      continue;
    }
    const Path folder =
        options.text("out", Path("gradiff-reduced") /
                                (path.stem().string() + "-" + content_name(print(program))));
    write_case(folder, *found);
    output.say(fmt::format("Reduced from {} to {}: {}", op_count(program),
                           counted(found->finding.op_count, "op"), found->finding.title));
    output.say_paragraphs(found->finding.explanation);
    output.say(fmt::format("Next, see it for yourself:\n  {} {}",
                           shell_quote(torch.options().python),
                           shell_quote((folder / "repro.py").string())));
    if (output.json) {
      nlohmann::json json = found->finding;
      json["folder"] = folder;
      print_json(std::move(json));
    }
    return kNothingToActOn;
  }
  throw InputError(fmt::format("{} does not diverge with {}, so there is nothing to reduce{}",
                               path.string(), torch.describe(), verdicts));
}

}  // namespace gradiff
