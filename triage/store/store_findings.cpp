// The members of `Store` that read and write findings, with their hits and marks.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "program/text/text.h"
#include "support/text.h"
#include "triage/store/store.h"
#include "triage/store/store_files.h"

namespace gradiff {
namespace {

// A finding keeps this many of the programs that hit it. Each later hit leaves only an empty file,
// to be counted.
constexpr int kHitsKeptWhole = 20;
// Hits beyond this number are not recorded, so that a campaign folder's size stays bounded.
constexpr int kMostHits = 9999;

}  // namespace

std::vector<Finding> Store::findings() const {
  std::vector<Finding> all;
  for (const Path& entry : list_folder(folder_ / "findings")) {
    if (auto finding = find(entry.filename())) all.push_back(*std::move(finding));
  }
  rank(all);
  return all;
}

std::optional<Finding> Store::find(const std::string& id) const {
  const Path folder = folder_of(id);
  std::optional<Finding> finding = std::filesystem::exists(folder)
                                       ? try_json<Finding>(folder / "finding.json", warn_)
                                       : std::nullopt;
  if (!finding) return std::nullopt;
  finding->id = id;
  finding->marks = load_all<Mark>(folder / "notes", warn_);
  std::ranges::stable_sort(finding->marks, {}, &Mark::time);
  return finding;
}

bool Store::can_write(const std::string& id) const {
  return may_replace(folder_of(id) / "finding.json") && may_replace(folder_of(id) / "case.prog");
}

bool Store::add(Case found, const Program& hit) const {
  const Descriptor lock = lock_findings();
  if (!can_write(found.finding.id)) return false;
  const std::optional<Finding> known = find(found.finding.id);
  const bool replaces = !known || found.finding.size_order() < known->size_order();
  Finding finding = replaces ? found.finding : *known;
  finding.hits = known ? known->hits : 0;
  write_finding_folder(folder_of(finding.id), !known, [&](const Path& folder) {
    finding.hits += record_hit(folder, finding, hit) ? 1 : 0;
    found.finding = finding;
    replaces ? write_case(folder, found) : write_file(folder / "finding.json", json_text(finding));
  });
  return !known;
}

void Store::add_hit(const std::string& id, const Program& hit) const {
  const Descriptor lock = lock_findings();
  std::optional<Finding> finding = find(id);
  if (!finding || !record_hit(folder_of(id), *finding, hit)) return;
  ++finding->hits;
  write_file(folder_of(id) / "finding.json", json_text(*finding));
}

bool Store::record_hit(const Path& folder, const Finding& finding, const Program& hit) const {
  const std::string text = print(hit);
  const Path whole = named_by_content(folder / "hits", text);
  const Path bare = Path(whole).replace_extension();
  if (finding.hits >= kMostHits || std::filesystem::exists(whole) || std::filesystem::exists(bare))
    return false;
  finding.hits < kHitsKeptWhole ? write_file(whole, text) : write_file(bare, "");
  return true;
}

void Store::add_mark(const std::string& id, const Mark& mark) const {
  const std::string text = json_text(mark);
  write_unless_newer(folder_of(id) / "notes" / (content_name(text) + ".json"), text);
}

void Store::add_version(const std::string& id, const VersionVerdict& verdict) const {
  const Descriptor lock = lock_findings();
  Finding finding = find(id).value();
  finding.versions[verdict.torch] = name_of(verdict.verdict);
  write_file(folder_of(id) / "finding.json", json_text(finding));
}

}  // namespace gradiff
