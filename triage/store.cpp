#include "triage/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "program/text.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kMarker = "campaign.json";

nlohmann::json load_json(const Path& file) {
  constexpr size_t kMostBytes = 16U << 20U;
  nlohmann::json json = nlohmann::json::parse(read_file(file, kMostBytes), nullptr, false);
  if (!json.is_object() || !json.contains("format") || !json["format"].is_number_integer()) {
    throw InputError(
        fmt::format("{} is damaged: expected a JSON object with a format number", file.string()));
  }
  if (json["format"] > kJsonFormat)
    throw InputError(fmt::format("{} needs a newer gradiff", file.string()));
  return json;
}

Path named_by_content(const Path& folder, const Program& program) {
  return folder / (content_name(print(program)) + ".prog");
}

// The backend is part of the file, as its first expectation.
Program with_backend(const Suspect& suspect) {
  Program program = suspect.program;
  program.expectations = {make("expect", {"any"}, {{"backend", Word{suspect.backend}}})};
  return program;
}

void write_program(const Path& folder, const Program& program) {
  write_file(named_by_content(folder, program), print(program));
}

}  // namespace

bool is_campaign_folder(const Path& folder) { return std::filesystem::exists(folder / kMarker); }

Finding load_finding(const Path& file) {
  try {
    return load_json(file).get<Finding>();
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", file.string(), error.what()));
  }
}

Store::Store(Path folder, Warn warn) : folder_(std::move(folder)), warn_(std::move(warn)) {
  if (std::filesystem::exists(folder_) && !std::filesystem::is_directory(folder_)) {
    throw InputError(fmt::format("{} is a file, but --out needs a folder", folder_.string()));
  }
  if (is_campaign_folder(folder_)) {
    load_json(folder_ / kMarker);
  } else {
    write_file(folder_ / kMarker, json_text({{"format", kJsonFormat}}));
  }
  lock_ = Descriptor(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(fmt::format("another campaign is running in {}; give this one another --out",
                                 folder_.string()));
  }
  for (const Path& entry : list_folder(folder_ / "findings")) {
    try {
      findings_.push_back(load_finding(entry / "finding.json"));
      findings_.back().id = entry.filename();
    } catch (const InputError& error) {
      warn_(fmt::format("skipping a finding: {}", error.what()));
    }
  }
}

std::vector<Finding> Store::findings() const {
  std::vector<Finding> ranked = findings_;
  std::ranges::stable_sort(ranked, {}, [](const Finding& finding) {
    const bool numeric = finding.kind == "gradient" || finding.kind == "value";
    const bool loud =
        finding.kind == "exception" || finding.kind == "crash" || finding.kind == "hang";
    return std::tuple(loud, !numeric, finding.title.starts_with("NaN"), !finding.causes.empty(),
                      -finding.hits);
  });
  return ranked;
}

const Finding* Store::with_signature(const std::string& signature, Device device) const {
  const auto found = std::ranges::find_if(findings_, [&](const Finding& finding) {
    return finding.signature == signature && finding.device == name_of(device);
  });
  return found == findings_.end() ? nullptr : &*found;
}

bool Store::add(Case found, const Program& hit) {
  const auto known = std::ranges::find(findings_, found.finding.id, &Finding::id);
  const bool is_new = known == findings_.end();
  const auto size = [](const Finding& finding) {
    return std::pair(!finding.reduced, finding.op_count);
  };
  if (!is_new && size(*known) <= size(found.finding)) {
    add_hit(known->id, hit);
    return false;
  }
  found.finding.hits = record_hit(found.finding, hit);
  write_case(folder_of(found.finding), found);
  (is_new ? findings_.emplace_back() : *known) = std::move(found.finding);
  return is_new;
}

void Store::add_hit(const std::string& id, const Program& hit) {
  Finding& finding = *std::ranges::find(findings_, id, &Finding::id);
  finding.hits = record_hit(finding, hit);
  write_file(folder_of(finding) / "finding.json", json_text(finding));
}

int Store::record_hit(const Finding& finding, const Program& hit) const {
  write_program(folder_of(finding) / "hits", hit);
  return static_cast<int>(list_folder(folder_of(finding) / "hits").size());
}

std::optional<Program> Store::try_load(const Path& path) const {
  try {
    return load_program(path);
  } catch (const InputError& error) {
    warn_(fmt::format("skipping {}", error.what()));
    return std::nullopt;
  }
}

std::vector<Program> Store::corpus() const {
  std::vector<Program> programs;
  for (const Path& path : list_folder(folder_ / "corpus")) {
    if (auto program = try_load(path)) programs.push_back(*std::move(program));
  }
  return programs;
}

void Store::add_to_corpus(const Program& program) const {
  write_program(folder_ / "corpus", program);
}

std::vector<Suspect> Store::pending() const {
  std::vector<Suspect> suspects;
  for (const Path& path : list_folder(folder_ / "pending")) {
    std::optional<Program> program = try_load(path);
    if (!program || program->expectations.empty() || program->expectations[0]["backend"].is_none())
      continue;
    const std::string backend = std::exchange(program->expectations, {})[0]["backend"].word();
    suspects.push_back({*std::move(program), backend});
  }
  return suspects;
}

void Store::add_pending(const Suspect& suspect) const {
  write_program(folder_ / "pending", with_backend(suspect));
}

void Store::remove_pending(const Suspect& suspect) const {
  std::error_code ignored;
  std::filesystem::remove(named_by_content(folder_ / "pending", with_backend(suspect)), ignored);
}

void Store::add_unconfirmed(const Suspect& suspect) const {
  write_program(folder_ / "unconfirmed", with_backend(suspect));
}

}  // namespace gradiff
