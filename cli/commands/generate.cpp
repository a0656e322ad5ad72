#include "generators/generate.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "fuzz/search/native_selection.h"
#include "program/text/text.h"
#include "runtime/torch/samples/opinfo.h"
#include "runtime/torch/standalone.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/store/formats.h"

namespace gradiff {

int generate_command(Options& options) {
  options.add("seed", "N", "the same seed and PyTorch give the same programs (required)")
      .add("count", "N", "how many (default: 1)")
      .add("out", "DIR", "write one file each into this folder, instead of printing them")
      .add("format", "FORMAT", "prog or python (default: prog)")
      .add("device", "DEVICE", "whose autocast rules to follow: cpu or cuda (default: cpu)");
  add_target_options(options, std::string(default_backend().name));
  add_selection_options(options);
  add_import_option(options);
  options.add("python", "PATH",
              "the Python that supplies OpInfo and runs --import (default: as for 'gradiff fuzz')");
  options.parse();
  const std::optional<uint64_t> seed = options.count("seed");
  if (!seed) throw InputError("expected --seed N");
  const uint64_t count = options.count("count").value_or(1);
  const bool as_python = options.choice("format", {"prog", "python"}) == "python";
  const Device device =
      options.choice("device", {"cpu", "cuda", "auto"}) == "cuda" ? Device::kCuda : Device::kCpu;

  Target target = read_targets(options, {std::string(default_backend().name)}).front();
  target.device = device;
  Selection selection = read_selection(options, device);
  selection.aim_at(target, nullptr);
  const std::vector<SampledOp> custom_ops = read_custom_ops(options, device);
  selection.offer_custom_ops(custom_ops);
  if (uses_native(target)) {
    if (as_python) throw InputError("--format python needs one of PyTorch's backends");
    if (selection.awaits_sampled_ops())
      throw InputError("--ops: the native engines have only declared ops");
    selection = native_subset(selection);
  }
  Output output(options);
  OpInfo opinfo;
  if (!uses_native(target) && selection.wants_opinfo()) {
    opinfo = read_opinfo(choose_python(options.text("python")), device, output.warner());
    selection.offer_opinfo(opinfo.ops, opinfo.absence);
    if (!opinfo.absence.empty()) output.warner()(opinfo.warning());
  }

  nlohmann::json listed = nlohmann::json::array();
  for (uint64_t index = 0; index < count; ++index) {
    Rng rng = rng_for(*seed, index);
    const Program program = generate(selection, rng).program;
    const std::string text = as_python ? lift_script(program, target) : print(program);
    if (options.has("out")) {
      const Path path = Path(options.text("out")) /
                        fmt::format("{}-{:05}.{}", *seed, index, as_python ? "py" : "prog");
      require_replaceable(path);
      write_file(path, text);
      if (output.json) listed.push_back(path);
    } else if (output.json) {
      listed.push_back(text);
    } else {
      print_text((index == 0 ? "" : "\n") + text);
    }
  }
  if (options.has("out"))
    output.say(fmt::format("Wrote {} to {}", counted(count, "program"), options.text("out")));
  if (output.json) print_json({{options.has("out") ? "files" : "programs", listed}});
  return kNothingToActOn;
}

}  // namespace gradiff
