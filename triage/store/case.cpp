#include "triage/store/case.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "program/text/text.h"

namespace gradiff {

void write_case(const Path& folder, const Case& found) {
  write_file(folder / "case.prog", found.program_comment + print(found.program));
  std::string errors = found.samples.empty() ? "" : "limit\teager\tcompiled\n";
  for (const Sample& each : found.samples)
    errors +=
        fmt::format("{:.3g}\t{:.3g}\t{:.3g}\n", each.limit, each.eager_error, each.compiled_error);
  const std::map<Path, std::string_view> texts{{"repro.py", found.repro},
                                               {"issue.md", found.issue},
                                               {"graphs.txt", found.graphs},
                                               {"errors.tsv", errors}};
  for (const auto& [name, text] : texts) {
    // If this case has no content for a file, such as graphs.txt, the file is deleted. It could be
    // left over from a larger case of the same finding that this one replaces.
    text.empty() ? void(std::filesystem::remove(folder / name)) : write_file(folder / name, text);
  }
  write_file(folder / "finding.json", json_text(found.finding));
}

}  // namespace gradiff
