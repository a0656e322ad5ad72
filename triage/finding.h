#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "program/program.h"
#include "triage/explain.h"

namespace gradiff {

// Of `finding.json`, of campaign folders, and of every command's `--json` output. Fields may be
// added under one number, but never removed or changed in meaning.
inline constexpr int kJsonFormat = 1;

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
  std::vector<std::string> explanation;
  // What makes two cases one finding. `id` derives from it.
  int signature_version = 0;
  std::string signature;
  // The `--mode` and `--config` that it needs.
  std::string mode;
  std::vector<Setting> settings;
};

// `program` is the reduced case, and `explanation` is of its divergence.
Finding make_finding(const Program& program, const Target& target, const Explanation& explanation,
                     const std::string& torch_version);

// The signature of any case with a known cause, or of any failure with this symptom. These need no
// reduction to be recognised. Empty for the rest.
std::string early_signature(const Program& program, const Divergence& divergence,
                            const std::vector<Cause>& causes);

void to_json(nlohmann::json& json, const Finding& finding);
void from_json(const nlohmann::json& json, Finding& finding);
// A judgement's fields, for `check` and `replay`.
void to_json(nlohmann::json& json, const Explanation& explanation);

// Indented, and with any bytes that are not UTF-8 replaced.
std::string json_text(const nlohmann::json& json);

}  // namespace gradiff
