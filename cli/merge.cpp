#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/summary.h"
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
  const Store store = Store::create(options.text("out"), output.warner());
  const Descriptor claim = store.claim();
  for (const Store& source : sources) store.merge_from(source);

  const std::vector<Finding> findings = store.findings();
  const Run total = total_of(store);
  say_summary(output, store, total, findings, kFindingsListed);
  output.say(fmt::format("\nNext, go through them:\n  {} triage {}", own_command(),
                         shell_quote(store.folder().string())));
  if (output.json) print_json(summary_json(store, total, findings));
  return kNothingToActOn;
}

}  // namespace gradiff
