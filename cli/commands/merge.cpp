// `gradiff merge` combines campaign folders, such as the shards of one campaign.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/summary.h"
#include "program/target/setting_trust.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {

int merge_command(Options& options) {
  constexpr size_t kFindingsListed = 20;
  options.add("out", "DIR", "the campaign folder to merge into, which may exist (required)");
  options.parse("a campaign folder", SIZE_MAX);
  if (!options.has("out")) throw InputError("expected --out DIR");
  Output output(options);
  const auto sources = map_to_vector(options.operands(), [&](const std::string& folder) {
    return Store::open(folder, output.warner());
  });
  for (const Store& source : sources) {
    if (!source.merges_files_at(options.text("out"))) continue;
    throw InputError(
        fmt::format("--out {} is among the files to merge from {}; name a folder outside it",
                    options.text("out"), source.folder().string()));
  }
  const Store store = Store::create(options.text("out"), output.warner());
  const Descriptor claim = store.claim();
  for (const Store& source : sources) store.merge_from(source);

  const std::vector<Finding> findings = store.findings();
  for (const Finding& finding : findings) {
    // A finding's compiler setting is unsafe if it could name a program to run or a file to write.
    // `merge` runs nothing, so it only warns. The commands that run findings refuse such a setting.
    if (std::ranges::all_of(finding.settings, is_plain_data)) continue;
    output.warner()(fmt::format(
        "the finding {} has a setting that could choose a program or a file, so it runs only with "
        "--config",
        finding.id));
  }
  const Run total = total_of(store);
  say_summary(output, store, total, findings, kFindingsListed);
  output.say(fmt::format("\nNext, go through them:\n  {} triage {}", own_command(),
                         shell_quote(store.folder().string())));
  if (output.json) print_json(summary_json(store, total, findings));
  return kNothingToActOn;
}

}  // namespace gradiff
