#pragma once

// What `gradiff check` and the Python API report.

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "runtime/torch/replay/replayer.h"
#include "triage/explain/explain.h"

namespace gradiff {

// Where a divergence starts.
struct Origin {
  // The experiment that showed it.
  enum class Evidence : uint8_t {
    // A few ops are wrong when they are compiled apart from the rest, on eager's values.
    kPiece,
    // Dynamo's graph is wrong even when it runs eagerly.
    kDynamo,
    // One of the user's custom ops fails a check.
    kCustomOp,
    // Only the whole call shows it, and not its ops without their checkpoints.
    kCheckpoint,
    // No experiment narrowed it down, and the place is that of the compiled call.
    kNone,
  };

  ModelPlace place;
  Evidence evidence = Evidence::kNone;
  bool is_in_backward = false;
  // The ops that it takes to show the divergence, if that is more than one.
  std::vector<ModelPlace> together = {};
  // For a custom op, the part that is wrong, such as "fake kernel".
  std::string part = {};
  // Whether an experiment showed only the frame, and not the line in it.
  bool is_line_guessed = false;
};

// A change that made the verdict healthy when gradiff tried it.
struct Workaround {
  // A phrase such as "leave the module h.1.mlp out of compilation".
  std::string description;
  // The Python to paste.
  std::vector<std::string> lines;
};

// The ops at the origin, as the text of a program for the reducer.
struct CapturedProgram {
  std::string text;
  // Whether the program holds the user's own weights and data, in place of seeded values.
  bool has_real_values = false;
};

struct CheckReport {
  Explanation explanation;
  // `backend` is the backend that the user asked for, or else the one that the script names.
  std::string backend = {};
  // Sentences to print after the verdict, such as a warning that only part of the script was
  // compared.
  std::vector<std::string> notes = {};
  // The notes that the Python API also issues as warnings, since a passing test prints nothing.
  std::vector<std::string> warnings = {};
  int steps = 0;
  std::optional<Origin> origin = {};
  std::optional<Workaround> workaround = {};
  // These two are filled only on request. The programs are in the order in which to try them, and
  // `Replayer::source_of_backend` describes the source.
  std::vector<CapturedProgram> programs = {};
  std::string source_of_backend = {};
};

// Returns the explanation and the origin as paragraphs, with the workaround's description last.
std::vector<std::string> in_words(const CheckReport& report);
void to_json(nlohmann::json& json, const CheckReport& report);

}  // namespace gradiff
