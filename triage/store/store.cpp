#include "triage/store/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/store/formats.h"

namespace gradiff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMarker = "campaign.json";
constexpr size_t kMostBytes = 16U << 20U;
// Later hits are only counted, by an empty file each.
constexpr int kHitsKeptWhole = 20;
// Past this they are not even counted, so that a campaign's folder stays bounded.
constexpr int kMostHits = 9999;
// The folders that a merge copies file by file.
constexpr std::array kCopiedParts{"coverage", "corpus", "pending", "flaky"};

template <class T>
T load_json(const Path& file) {
  try {
    const auto json = nlohmann::json::parse(read_file(file, kMostBytes));
    if (json.at("format").get<double>() > kJsonFormat)
      throw InputError(fmt::format("{} needs a newer gradiff", file.string()));
    return json.get<T>();
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", file.string(), printable(error.what())));
  }
}

template <class T>
std::optional<T> try_json(const Path& file, const Store::Warn& warn) {
  try {
    return load_json<T>(file);
  } catch (const InputError& error) {
    warn(fmt::format("skipped: {}", error.what()));
    return std::nullopt;
  }
}

template <class T>
std::vector<T> load_all(const Path& folder, const Store::Warn& warn) {
  std::vector<T> items;
  for (const Path& file : list_folder(folder)) {
    if (auto item = try_json<T>(file, warn)) items.push_back(*std::move(item));
  }
  return items;
}

// The backend and whether it is new are part of the file, as its expectation.
std::string text_of(const Suspect& suspect) {
  Program program = suspect.program;
  program.expectations = {
      make("expect", {suspect.is_new ? "agree" : "diverge", Word{suspect.backend}})};
  if (!suspect.cause.empty()) program.expectations[0]["cause"] = Word{suspect.cause};
  return print(program);
}

Path named_by_content(const Path& folder, const std::string& text) {
  return folder / (content_name(text) + ".prog");
}

// Copies what `to` lacks, at any depth.
void copy_missing(const Path& from, const Path& to) {
  for (const Path& entry : list_folder(from)) {
    const Path target = to / entry.filename();
    if (fs::is_directory(fs::symlink_status(entry))) {
      copy_missing(entry, target);
    } else if (!fs::exists(target)) {
      write_file(target, read_file(entry, kMostBytes));
    }
  }
}

// Fills a new finding's folder under another name first, so that it appears whole or not at all.
void write_folder(const Path& folder, bool is_new, const std::function<void(const Path&)>& fill) {
  if (!is_new) return fill(folder);
  const Path draft = folder.parent_path() / ("." + folder.filename().string());
  fs::remove_all(draft);
  fill(draft);
  // What is there has a damaged `finding.json`, but may have hits and notes.
  for (const char* part : {"hits", "notes"}) copy_missing(folder / part, draft / part);
  if (fs::exists(folder))
    fs::rename(folder, folder.parent_path() /
                           fmt::format(".{}.damaged.{}", folder.filename().string(), ::getpid()));
  fs::rename(draft, folder);
}

auto size_of(const Finding& finding) { return std::pair(!finding.reduced, finding.op_count); }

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
  // For writing, which NFS asks of an exclusive lock.
  Descriptor lock(::open((folder_ / kMarker).c_str(), O_RDWR | O_CLOEXEC));
  while (::flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return lock;
}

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
  std::optional<Finding> finding =
      fs::exists(folder) ? try_json<Finding>(folder / "finding.json", warn_) : std::nullopt;
  if (!finding) return std::nullopt;
  finding->id = id;
  finding->marks = load_all<Mark>(folder / "notes", warn_);
  std::ranges::stable_sort(finding->marks, {}, &Mark::time);
  return finding;
}

bool Store::may_replace(const Path& file) const {
  if (!is_newer_format(file)) return true;
  warn_(fmt::format("{} needs a newer gradiff, so it is left as it is", file.string()));
  return false;
}

void Store::write_unless_newer(const Path& file, std::string_view content) const {
  if (may_replace(file)) write_file(file, content);
}

bool Store::can_write(const std::string& id) const {
  return may_replace(folder_of(id) / "finding.json") && may_replace(folder_of(id) / "case.prog");
}

bool Store::add(Case found, const Program& hit) const {
  const Descriptor lock = lock_findings();
  if (!can_write(found.finding.id)) return false;
  const std::optional<Finding> known = find(found.finding.id);
  const bool replaces = !known || size_of(found.finding) < size_of(*known);
  Finding finding = replaces ? found.finding : *known;
  finding.hits = known ? known->hits : 0;
  write_folder(folder_of(finding.id), !known, [&](const Path& folder) {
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
  if (finding.hits >= kMostHits || fs::exists(whole) || fs::exists(bare)) return false;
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
    if (line.is_number_unsigned()) entry.lines.push_back(line);
  }
  return entry;
}

std::string Store::add_to_corpus(const CorpusEntry& entry, const std::string& torch_version) const {
  const std::string text = print(entry.program);
  std::string name = content_name(text);
  if (!entry.lines.empty()) {
    const nlohmann::json coverage{
        {"format", kJsonFormat}, {"torch", torch_version}, {"lines", entry.lines}};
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

bool Store::merges_files_at(const Path& path) const {
  const auto resolved = [](const Path& each) { return fs::weakly_canonical(fs::absolute(each)); };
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
  // Between equals the text decides, so that the order of merging does not.
  const auto order = [](const Finding& finding, const Path& folder) {
    const Path file = folder / "case.prog";
    return std::tuple(!fs::exists(file), size_of(finding),
                      fs::exists(file) ? read_file(file, kMostBytes) : "");
  };
  const bool replaces = !ours || order(theirs, source) < order(*ours, folder_of(theirs.id));
  Finding merged = replaces ? theirs : *ours;
  if (ours) merged.versions.merge(Finding(replaces ? *ours : theirs).versions);
  write_folder(folder_of(theirs.id), !ours, [&](const Path& folder) {
    for (const Path& file : replaces ? list_folder(source) : std::vector<Path>{}) {
      if (!fs::is_regular_file(file) || file.filename() == "finding.json") continue;
      write_file(folder / file.filename(), read_file(file, kMostBytes));
    }
    for (const char* part : {"hits", "notes"}) copy_missing(source / part, folder / part);
    std::set<Path> hits;
    for (const Path& hit : list_folder(folder / "hits")) hits.insert(hit.stem());
    merged.hits = std::max(merged.hits, static_cast<int>(hits.size()));
    write_file(folder / "finding.json", json_text(merged));
  });
}

}  // namespace gradiff
