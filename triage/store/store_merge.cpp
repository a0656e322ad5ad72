// The members of `Store` that merge one campaign folder into another.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "triage/store/store.h"
#include "triage/store/store_files.h"

namespace gradiff {
namespace {

// A merge copies these subfolders of a campaign file by file.
constexpr std::array kCopiedParts{"coverage", "corpus", "pending", "flaky"};

}  // namespace

bool Store::merges_files_at(const Path& path) const {
  const auto resolved = [](const Path& each) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(each));
  };
  const auto holds_it = [&](const char* part) {
    return (resolved(path) / "").string().starts_with((resolved(folder_ / part) / "").string());
  };
  return std::ranges::any_of(kCopiedParts, holds_it) || holds_it("findings") || holds_it("runs");
}

void Store::merge_from(const Store& other) const {
  for (const char* part : kCopiedParts) copy_missing(other.folder_ / part, folder_ / part);
  const std::vector<Run> ours = runs();
  for (const Run& run : other.runs()) {
    const auto same = std::ranges::find(ours, run.id, &Run::id);
    if (same == ours.end() || same->seconds < run.seconds) save(run);
  }
  for (const Finding& finding : other.findings()) merge_finding(other, finding);
}

void Store::merge_finding(const Store& other, const Finding& theirs) const {
  const Descriptor lock = lock_findings();
  if (!can_write(theirs.id)) return;
  const std::optional<Finding> ours = find(theirs.id);
  const Path source = other.folder_of(theirs.id);
  // When both campaigns have a finding, the case with the smaller `order` is kept. The program's
  // text breaks ties in size, so that the result does not depend on the order of merging.
  const auto order = [](const Finding& finding, const Path& folder) {
    const Path file = folder / "case.prog";
    return std::tuple(!std::filesystem::exists(file), finding.size_order(),
                      std::filesystem::exists(file) ? read_file(file, kLargestStoredFile) : "");
  };
  const bool replaces = !ours || order(theirs, source) < order(*ours, folder_of(theirs.id));
  Finding merged = replaces ? theirs : *ours;
  if (ours) merged.versions.merge(Finding(replaces ? *ours : theirs).versions);
  write_finding_folder(folder_of(theirs.id), !ours, [&](const Path& folder) {
    for (const Path& file : replaces ? list_folder(source) : std::vector<Path>{}) {
      if (!std::filesystem::is_regular_file(file) || file.filename() == "finding.json") continue;
      write_file(folder / file.filename(), read_file(file, kLargestStoredFile));
    }
    for (const char* part : {"hits", "notes"}) copy_missing(source / part, folder / part);
    std::set<Path> hits;
    for (const Path& hit : list_folder(folder / "hits")) hits.insert(hit.stem());
    merged.hits = std::max(merged.hits, static_cast<int>(hits.size()));
    write_file(folder / "finding.json", json_text(merged));
  });
}

}  // namespace gradiff
