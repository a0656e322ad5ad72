#pragma once

// A finding is one distinct bug, as a campaign stores it in `finding.json`.

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

#include "triage/confirm/engines.h"
#include "triage/store/formats.h"

namespace gradiff {

// A mark records a state and a note that a person gave a finding with `gradiff triage --mark`.
struct Mark {
  std::string state;
  std::string note = {};
  // The time is in microseconds since 1970. The latest mark decides a finding's state.
  int64_t time = 0;
};

struct Finding {
  std::string id;
  std::string title;
  std::string kind;
  // The name of the symptom. It can be empty in a finding that an earlier release stored.
  std::string symptom;
  std::string backend;
  std::string first_backend;
  std::string device;
  std::string torch;
  std::vector<std::string> causes;
  int op_count = 0;
  int hits = 1;
  // `reduced` is false if the reduction was cut short.
  bool reduced = true;
  double reduction_seconds = 0;
  std::vector<std::string> explanation;
  std::string blame;
  // `versions` maps each other PyTorch version that was tried to its verdict.
  std::map<std::string, std::string> versions;
  // True if the `--baseline` PyTorch shows this divergence too.
  bool on_baseline = false;
  // `tensor` is the label of the tensor that diverges, or empty.
  std::string tensor;
  // Cases with equal signatures are one finding, and `id` is a hash of the signature.
  int signature_version = 0;
  std::string signature;
  // The finding reproduces with these values of `--mode`, `--config` and `--reference`.
  std::string mode;
  std::vector<Setting> settings;
  std::string reference;
  // Marks are stored in the finding's notes/ folder and not in `finding.json`. The oldest comes
  // first.
  std::vector<Mark> marks;

  void note_baseline(const VersionVerdict& baseline);
  // Returns the latest mark's state. Without a mark, the state is "known" for a known cause, "old"
  // if the baseline diverges too, and otherwise "new".
  std::string state() const;
  // Of two cases with one id, the store keeps the case for which this value is smaller.
  std::pair<bool, int> size_order() const { return {!reduced, op_count}; }
  Target target() const { return {backend, Device::kCpu, mode, settings, reference}; }
};

// Sorts findings for the reader: silent divergences before exceptions, crashes and hangs, then new
// findings before others, and then wrong numbers before the rest.
void rank(std::vector<Finding>& findings);

void to_json(nlohmann::json& json, const Mark& mark);
void from_json(const nlohmann::json& json, Mark& mark);
// A finding's JSON leaves out its marks and its state.
void to_json(nlohmann::json& json, const Finding& finding);
void from_json(const nlohmann::json& json, Finding& finding);

}  // namespace gradiff
