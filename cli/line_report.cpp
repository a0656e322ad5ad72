#include "cli/line_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "support/text.h"

namespace gradiff {
namespace {

using FileLines = std::map<int, bool>;

std::string share(size_t reached, size_t lines) {
  return fmt::format("{} of {} ({}%)", reached, counted(lines, "line"),
                     lines == 0 ? 0 : 100 * reached / lines);
}

std::vector<int> numbers_where(const FileLines& lines, bool is_reached) {
  std::vector<int> numbers;
  for (const auto& [number, reached] : lines) {
    if (reached == is_reached) numbers.push_back(number);
  }
  return numbers;
}

// Lists the lines that were or were not reached, as in "3-9, 14". A range runs on across lines that
// have no code.
std::string ranges_where(const FileLines& lines, bool is_reached) {
  std::vector<std::string> ranges;
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    if (line->second != is_reached) continue;
    const int first = line->first;
    while (std::next(line) != lines.end() && std::next(line)->second == is_reached) ++line;
    ranges.push_back(first == line->first ? std::to_string(first)
                                          : fmt::format("{}-{}", first, line->first));
  }
  return ranges.empty() ? "none" : join(ranges);
}

}  // namespace

LineReport::LineReport(const std::vector<SourceLine>& lines,
                       const std::unordered_set<uint32_t>& reached)
    : lines_(lines.size()) {
  for (const SourceLine& line : lines) {
    files_[line.file][line.number] = reached.contains(line.id);
    reached_ += reached.count(line.id);
  }
}

std::string LineReport::total() const { return share(reached_, lines_); }

std::string LineReport::text(bool with_ranges) const {
  constexpr size_t kWidth = 96;
  std::vector<std::string> rows;
  for (const auto& [file, lines] : files_) {
    rows.push_back(fmt::format("  {}: {}", printable(file),
                               share(numbers_where(lines, true).size(), lines.size())));
    if (!with_ranges) continue;
    rows.push_back(wrap("reached: " + ranges_where(lines, true), kWidth, "    "));
    rows.push_back(wrap("not reached: " + ranges_where(lines, false), kWidth, "    "));
  }
  return join(rows, "\n");
}

nlohmann::json LineReport::json() const {
  nlohmann::json files = nlohmann::json::object();
  for (const auto& [file, lines] : files_)
    files[file] = {{"reached", numbers_where(lines, true)},
                   {"missed", numbers_where(lines, false)}};
  return {{"lines", lines_}, {"reached", reached_}, {"files", files}};
}

}  // namespace gradiff
