#include "fuzz/focus/focus.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "fuzz/focus/mentions.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr size_t kMostSourceBytes = 16U << 20U;
// The search also aims at the lines within this distance of a diff's, since a program that comes
// near a changed line is a good start for one that reaches it.
constexpr int kNearbyLines = 40;
// A program is kept for mutation if it is among the first few to reach some line.
constexpr int kRareVisits = 2;

bool is_under(const std::string& file, const std::string& path) {
  return file == path || file.starts_with(path.ends_with('/') ? path : path + "/");
}

}  // namespace

Focus::Focus(const std::vector<FocusPart>& parts, const SourceListing& source) {
  std::set<uint32_t> listed;
  for (const FocusPart& part : parts) {
    if (!std::filesystem::exists(source.root / part.path)) {
      throw InputError(fmt::format("--focus: the PyTorch in {} has no {}", source.root.string(),
                                   printable(part.path)));
    }
    if (!part.changed_lines.empty()) add_diff(part, source);
    for (const SourceLine& line : source.lines) {
      const bool is_whole = part.changed_lines.empty();
      if (!is_under(line.file, part.path)) continue;
      if (!is_whole && !part.changed_lines.contains(line.number)) continue;
      if (listed.insert(line.id).second) lines_.push_back(line);
      visits_[line.id] = 0;
      if (is_whole && !texts_.contains(line.file))
        texts_[line.file] = read_file(source.root / line.file, kMostSourceBytes);
    }
  }
  if (lines_.empty())
    throw InputError("--focus: this names no line of Python code inside a function");
}

void Focus::add_diff(const FocusPart& part, const SourceListing& source) {
  const std::vector<std::string> installed =
      split(read_file(source.root / part.path, kMostSourceBytes), '\n');
  for (const auto& [number, text] : part.changed_lines) {
    if (number >= 1 && number <= std::ssize(installed) && installed[number - 1] == text) continue;
    throw InputError(fmt::format(
        "--focus: line {} of {} is not as the diff leaves it; apply the diff to that PyTorch, or "
        "choose the changed one with --python",
        number, (source.root / part.path).string()));
  }
  const auto is_near = [&](int number) {
    const auto next = part.changed_lines.lower_bound(number - kNearbyLines);
    return next != part.changed_lines.end() && next->first <= number + kNearbyLines;
  };
  for (int number = 1; number <= std::ssize(installed); ++number) {
    if (is_near(number)) texts_[part.path] += installed[number - 1] + "\n";
  }
  for (const SourceLine& line : source.lines) {
    if (line.file == part.path && is_near(line.number)) visits_[line.id] = 0;
  }
}

std::vector<std::string> Focus::files() const {
  return map_to_vector(texts_, [](const auto& entry) { return entry.first; });
}

void Focus::steer(Selection& selection) const { favour_mentioned(selection, texts_); }

int Focus::record(const Program& program, const std::vector<SourceLine>& reached,
                  bool may_be_mutated) {
  std::set<uint32_t> ids;
  for (const SourceLine& line : reached) {
    if (visits_.contains(line.id)) ids.insert(line.id);
  }
  int new_lines = 0;
  std::vector<uint32_t> rare_lines;
  for (const uint32_t id : ids) {
    const int visits = ++visits_[id];
    new_lines += visits == 1 ? 1 : 0;
    if (visits <= kRareVisits) rare_lines.push_back(id);
  }
  if (may_be_mutated && !rare_lines.empty()) parents_.push_back({program, std::move(rare_lines)});
  return new_lines;
}

const Program* Focus::draw_parent(Rng& rng) const {
  if (parents_.empty()) return nullptr;
  const auto rarity = [&](const Parent& parent) {
    double total = 0;
    for (const uint32_t id : parent.rare_lines) total += 1.0 / (visits_.at(id) * visits_.at(id));
    return total;
  };
  return &parents_[rng.weighted(map_to_vector(parents_, rarity))].program;
}

}  // namespace gradiff
