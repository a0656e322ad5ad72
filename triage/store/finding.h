#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "triage/explain/explain.h"

namespace gradiff {

// Of `finding.json`, of campaign folders, and of every command's `--json` output. Fields may be
// added under one number, but never removed or changed in meaning.
inline constexpr int kJsonFormat = 1;

// What a person has said of a finding.
struct Mark {
  std::string state;
  std::string note = {};
  // Microseconds since 1970. The latest mark holds.
  int64_t time = 0;
};

// What `finding.json` holds.
struct Finding {
  std::string id;
  std::string title;
  std::string kind;
  std::string backend;
  std::string first_backend;
  std::string device;
  std::string torch;
  std::vector<std::string> causes;
  int op_count = 0;
  int hits = 1;
  // False if reduction was cut short.
  bool reduced = true;
  double reduction_seconds = 0;
  std::vector<std::string> explanation;
  std::string blame;
  // The verdict on each other PyTorch that was tried.
  std::map<std::string, std::string> versions;
  // Whether the `--baseline` PyTorch got it wrong too.
  bool on_baseline = false;
  // The label that diverges, if one does.
  std::string tensor;
  // What makes two cases one finding. `id` derives from it.
  int signature_version = 0;
  std::string signature;
  // The `--mode`, `--config` and `--reference` that it needs.
  std::string mode;
  std::vector<Setting> settings;
  std::string reference;
  // Kept beside the file, oldest first.
  std::vector<Mark> marks;

  void note_baseline(const VersionVerdict& baseline);
  // The latest mark's, or else "known", "old" (on the baseline too) or "new".
  std::string state() const;
  Target target() const { return {backend, Device::kCpu, mode, settings, reference}; }
};

// A reduced and explained divergence. A text is empty where it does not apply.
struct Case {
  Finding finding;
  // With the `expect` lines that `replay` needs.
  Program program;
  std::string repro = {};
  std::string issue = {};
  std::string graphs = {};
  std::vector<Sample> samples = {};
};

// `program` is the reduced case, and `explanation` is of its divergence.
Finding make_finding(const Program& program, const Target& target, const Explanation& explanation,
                     const std::string& torch_version);

// Silent wrong numbers first and crashes last, and within each the new ones first.
void rank(std::vector<Finding>& findings);

// Writes `finding.json` last.
void write_case(const Path& folder, const Case& found);

void to_json(nlohmann::json& json, const Mark& mark);
void from_json(const nlohmann::json& json, Mark& mark);
// Without the marks and the state.
void to_json(nlohmann::json& json, const Finding& finding);
void from_json(const nlohmann::json& json, Finding& finding);
// A judgement's fields, for `check` and `replay`.
void to_json(nlohmann::json& json, const Explanation& explanation);

// Indented, and with any bytes that are not UTF-8 replaced.
std::string json_text(const nlohmann::json& json);

}  // namespace gradiff
