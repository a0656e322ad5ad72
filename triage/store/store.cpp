#include "triage/store/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <utility>

#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/store/formats.h"
#include "triage/store/store_files.h"

namespace gradiff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMarker = "campaign.json";

// Returns the `.prog` text under which a divergence waits for triage. Its backend, its known cause
// and whether it is new are encoded in the program's `expect` line.
std::string text_of(const Suspect& suspect) {
  Program program = suspect.program;
  program.expectations = {
      make("expect", {suspect.is_new ? "agree" : "diverge", Word{suspect.backend}})};
  if (!suspect.cause.empty()) program.expectations[0]["cause"] = Word{suspect.cause};
  return print(program);
}

}  // namespace

bool is_campaign_folder(const Path& folder) { return fs::exists(folder / kMarker); }

Finding load_finding(const Path& file) { return load_json<Finding>(file); }

Store Store::create(Path folder, Warn warn) {
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    throw InputError(fmt::format("{} is a file, but --out needs a folder", folder.string()));
  }
  if (!is_campaign_folder(folder))
    write_file(folder / kMarker, json_text({{"format", kJsonFormat}}));
  return open(std::move(folder), std::move(warn));
}

Store Store::open(Path folder, Warn warn) {
  if (is_campaign_folder(folder)) {
    load_json<nlohmann::json>(folder / kMarker);
  } else if (!fs::is_directory(folder / "findings")) {
    throw InputError(
        fmt::format("{} is not a campaign folder: {}", folder.string(),
                    fs::exists(folder) ? "it has no campaign.json" : "it does not exist"));
  }
  return {std::move(folder), std::move(warn)};
}

Descriptor Store::claim() const {
  Descriptor lock(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(fmt::format("another campaign is running in {}; give this one another --out",
                                 folder_.string()));
  }
  return lock;
}

Descriptor Store::lock_findings() const {
  // The lock is taken on campaign.json. That file is opened for writing, although nothing is
  // written, because NFS requires that for an exclusive lock.
  Descriptor lock(::open((folder_ / kMarker).c_str(), O_RDWR | O_CLOEXEC));
  while (::flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return lock;
}

bool Store::may_replace(const Path& file) const {
  if (!is_newer_format(file)) return true;
  warn_(fmt::format("{} needs a newer gradiff, so it is left as it is", file.string()));
  return false;
}

void Store::write_unless_newer(const Path& file, std::string_view content) const {
  if (may_replace(file)) write_file(file, content);
}

std::optional<Program> Store::try_load(const Path& path) const {
  try {
    return load_program(path);
  } catch (const InputError& error) {
    warn_(fmt::format("skipped: {}", error.what()));
    return std::nullopt;
  }
}

std::vector<std::string> Store::corpus_names() const {
  return map_to_vector(list_folder(folder_ / "corpus"),
                       [](const Path& path) { return path.stem().string(); });
}

std::optional<CorpusEntry> Store::load_entry(const std::string& name,
                                             const std::string& torch_version) const {
  std::optional<Program> program = try_load(folder_ / "corpus" / (name + ".prog"));
  if (!program) return std::nullopt;
  CorpusEntry entry{*std::move(program)};
  const Path file = folder_ / "coverage" / (name + ".json");
  const auto coverage = fs::exists(file) ? try_json<nlohmann::json>(file, warn_) : std::nullopt;
  if (!coverage || !coverage->contains("torch") || (*coverage)["torch"] != torch_version)
    return entry;
  for (const nlohmann::json& line : coverage->value("lines", nlohmann::json::array())) {
    if (line.is_number_unsigned()) entry.lines.push_back({.id = line});
  }
  return entry;
}

std::string Store::add_to_corpus(const CorpusEntry& entry, const std::string& torch_version) const {
  const std::string text = print(entry.program);
  std::string name = content_name(text);
  if (!entry.lines.empty()) {
    nlohmann::json coverage{{"format", kJsonFormat}, {"torch", torch_version}};
    for (const SourceLine& line : entry.lines) {
      coverage["lines"].push_back(line.id);
      coverage["files"][line.file].push_back(line.number);
    }
    write_unless_newer(folder_ / "coverage" / (name + ".json"), coverage.dump() + "\n");
  }
  write_unless_newer(folder_ / "corpus" / (name + ".prog"), text);
  return name;
}

std::vector<Suspect> Store::pending() const {
  std::vector<Suspect> suspects;
  for (const Path& path : list_folder(folder_ / "pending")) {
    std::optional<Program> program = try_load(path);
    if (!program || program->expectations.empty() || program->expectations[0]["backend"].is_none())
      continue;
    const Statement expect = std::exchange(program->expectations, {})[0];
    suspects.push_back({*std::move(program), expect["backend"].word(), expect["verdict"] == "agree",
                        expect["cause"].is_none() ? "" : expect["cause"].word()});
  }
  return suspects;
}

void Store::add_pending(const Suspect& suspect) const {
  const std::string text = text_of(suspect);
  write_unless_newer(named_by_content(folder_ / "pending", text), text);
}

void Store::remove_pending(const Suspect& suspect) const {
  std::error_code ignored;
  const Path file = named_by_content(folder_ / "pending", text_of(suspect));
  if (may_replace(file)) fs::remove(file, ignored);
}

void Store::add_flaky(const Suspect& suspect, const std::vector<Program>& before) const {
  const std::string text = text_of(suspect);
  const Path folder = folder_ / "flaky" / content_name(text);
  for (size_t i = 0; i < before.size(); ++i) {
    write_unless_newer(folder / fmt::format("before-{}.prog", before.size() - i), print(before[i]));
  }
  write_unless_newer(folder / "case.prog", text);
}

std::vector<Run> Store::runs() const {
  std::vector<Run> all = load_all<Run>(folder_ / "runs", warn_);
  std::ranges::stable_sort(all, {}, &Run::started);
  return all;
}

void Store::save(const Run& run) const {
  write_unless_newer(folder_ / "runs" / (content_name(run.id) + ".json"),
                     nlohmann::json(run).dump() + "\n");
}

}  // namespace gradiff
