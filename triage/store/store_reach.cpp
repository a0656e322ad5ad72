// The members of `Store` that tell how much of each file of PyTorch's compiler was reached.
#include <nlohmann/json.hpp>
#include <set>

#include "support/text.h"
#include "triage/store/store.h"
#include "triage/store/store_files.h"

namespace gradiff {
namespace {

Path list_of_files(const Path& folder, const std::string& torch_version) {
  return folder / "coverage" / ("files-" + content_name(torch_version) + ".json");
}

struct CompilerFiles {
  std::map<std::string, int> sizes;
};

// The record of the lines that one program was the first to reach.
struct LinesReached {
  std::string torch;
  std::map<std::string, std::vector<int>> files;
};

void from_json(const nlohmann::json& json, CompilerFiles& files) {
  json.at("sizes").get_to(files.sizes);
}

void from_json(const nlohmann::json& json, LinesReached& lines) {
  lines = {json.at("torch"), json.value("files", lines.files)};
}

}  // namespace

bool Store::has_compiler_files(const std::string& torch_version) const {
  return std::filesystem::exists(list_of_files(folder_, torch_version));
}

void Store::add_compiler_files(const std::map<std::string, int>& lines,
                               const std::string& torch_version) const {
  const nlohmann::json record{{"format", kJsonFormat}, {"torch", torch_version}, {"sizes", lines}};
  write_unless_newer(list_of_files(folder_, torch_version), record.dump() + "\n");
}

std::vector<FileReach> Store::reach_by_file(const std::string& torch_version) const {
  if (!has_compiler_files(torch_version)) return {};
  const auto compiler = try_json<CompilerFiles>(list_of_files(folder_, torch_version), warn_);
  if (!compiler) return {};
  std::map<std::string, std::set<int>> reached;
  for (const LinesReached& record : load_all<LinesReached>(folder_ / "coverage", warn_)) {
    if (record.torch != torch_version) continue;
    for (const auto& [file, lines] : record.files) reached[file].insert(lines.begin(), lines.end());
  }
  std::vector<FileReach> all;
  for (const auto& [file, lines] : compiler->sizes)
    all.push_back({file, lines, std::min(lines, static_cast<int>(reached[file].size()))});
  return all;
}

}  // namespace gradiff
