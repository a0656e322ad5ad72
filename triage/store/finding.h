#pragma once

// A finding is one distinct bug, as a campaign stores it in `finding.json`.

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

#include "triage/confirm/engines.h"
#include "triage/store/formats.h"
#include "triage/store/harm.h"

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
  // The part that is to blame, such as "inductor" or "custom_op". It is empty for the native
  // engines.
  std::string stage;
  std::string device;
  std::string torch;
  // The path of the Python that had this PyTorch. It is only shown, and never run.
  std::string python;
  std::vector<std::string> causes;
  // The known cause's public report, and the releases on which the cause has been seen.
  std::string link;
  std::vector<std::string> seen_in;
  Harm harm = Harm::kWrongNumber;
  int op_count = 0;
  int hits = 1;
  // `reduced` is false if the reduction was cut short.
  bool reduced = true;
  double reduction_seconds = 0;
  std::vector<std::string> explanation;
  // The part of the compiler that is to blame, such as "lowerings: aten.sum.default", or empty.
  std::string blame;
  std::optional<RaisedError> error;
  // `versions` maps each other PyTorch version that was tried to its verdict.
  std::map<std::string, std::string> versions;
  // True if the `--baseline` PyTorch shows this divergence too.
  bool on_baseline = false;
  // `tensor` is the label of the tensor that diverges, or empty.
  std::string tensor;
  // `signature` is the text that `id` is a hash of, and `signature_version` is the version of the
  // rules that produced that text.
  int signature_version = 0;
  std::string signature;
  // The finding reproduces with these values of `--mode`, `--config` and `--reference`.
  std::string mode;
  std::vector<Setting> settings;
  std::string reference;
  // The values of `--import`. They are only shown, since a stored file must not choose code to run.
  std::vector<std::string> imports;
  // The states and notes that people gave the finding with `gradiff triage --mark`, oldest first.
  // They are stored in the finding's notes/ folder and not in `finding.json`.
  std::vector<Mark> marks;

  void note_baseline(const VersionVerdict& baseline);
  // Returns the state that a person last set with `gradiff triage --mark`. Without one, the state
  // is "known" for a known cause, "old" if the baseline diverges too, and otherwise "new".
  std::string state() const;
  // A sort key that puts fully reduced cases first, and then those with fewer ops. When two cases
  // have one id, the store keeps the one with the smaller key.
  std::pair<bool, int> size_order() const { return {!reduced, op_count}; }
  Target target() const { return {backend, Device::kCpu, mode, settings, reference}; }
};

// Sorts findings for the reader: new ones before the others, and then the most harmful first.
void rank(std::vector<Finding>& findings);

void to_json(nlohmann::json& json, const Mark& mark);
void from_json(const nlohmann::json& json, Mark& mark);
// Writes the contents of `finding.json`. They leave out `marks`, which have files of their own, and
// the state, which is computed.
void to_json(nlohmann::json& json, const Finding& finding);
void from_json(const nlohmann::json& json, Finding& finding);

}  // namespace gradiff
