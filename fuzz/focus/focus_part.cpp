#include "fuzz/focus/focus_part.h"

#include <fmt/core.h>

#include <regex>

#include "support/containers.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr size_t kMostDiffBytes = 16U << 20U;

// Reads a unified diff line by line, and collects what it changes in PyTorch's Python files.
class DiffReader {
 public:
  void read(const std::string& line) {
    if (lines_left_ > 0) return read_in_hunk(line);
    static const std::regex hunk(R"(@@ -\d+(?:,\d+)? \+(\d{1,8})(?:,(\d{1,8}))? @@)");
    std::smatch numbers;
    if (line.starts_with("+++ ")) {
      start_file(line.substr(4, line.find('\t') - 4));
    } else if (line.starts_with("@@") && std::regex_search(line, numbers, hunk)) {
      next_line_ = std::stoi(numbers[1]);
      lines_left_ = numbers[2].matched ? std::stoi(numbers[2]) : 1;
      follows_removal_ = false;
    }
  }

  std::vector<FocusPart> parts() const {
    return filter(parts_, [](const FocusPart& part) {
      return part.path.ends_with(".py") && !part.changed_lines.empty();
    });
  }

 private:
  void start_file(const std::string& path) {
    // git puts "b/" before a path. Files outside the package, such as tests, are not traced.
    const std::string plain = path.starts_with("b/") ? path.substr(2) : path;
    const bool is_in_torch = contains(split(plain, '/'), "torch") || plain.starts_with('_');
    parts_.push_back({is_in_torch ? path_in_torch(plain) : ""});
  }

  void read_in_hunk(const std::string& line) {
    if (line.starts_with('\\')) return;
    if (line.starts_with('-')) return void(follows_removal_ = true);
    // Removed lines no longer exist, so the line that now stands in their place counts as changed.
    if ((std::exchange(follows_removal_, false) || line.starts_with('+')) && !parts_.empty())
      parts_.back().changed_lines[next_line_] = line.empty() ? "" : line.substr(1);
    ++next_line_;
    --lines_left_;
  }

  std::vector<FocusPart> parts_;
  // The number that the hunk's next line has in the changed file, and how many more it has there.
  int next_line_ = 0;
  int lines_left_ = 0;
  bool follows_removal_ = false;
};

}  // namespace

std::string path_in_torch(const std::string& path) {
  const std::vector<std::string> parts =
      filter(split(Path(path).lexically_normal().string(), '/'),
             [](const std::string& part) { return !part.empty() && part != "." && part != ".."; });
  const auto after_package = std::find(parts.rbegin(), parts.rend(), "torch").base();
  return "torch/" + join({after_package, parts.end()}, "/");
}

std::vector<FocusPart> read_focus(const std::string& argument) {
  if (argument.empty()) throw InputError("--focus: expected a file, a folder or a diff");
  if (!argument.ends_with(".diff") && !argument.ends_with(".patch"))
    return {{path_in_torch(argument)}};
  DiffReader reader;
  const std::string text = decode_text(read_file(argument, kMostDiffBytes));
  for (const std::string& line : split(replace_all(text, "\r\n", "\n"), '\n')) reader.read(line);
  if (reader.parts().empty()) {
    throw InputError(fmt::format(
        "--focus: {} changes no Python file under torch/; expected a diff as `git diff` writes it",
        printable(argument)));
  }
  return reader.parts();
}

}  // namespace gradiff
