#pragma once

#include <functional>

#include "oracles/judgement.h"
#include "program/ir/program.h"
#include "program/target/setting.h"
#include "support/files.h"

namespace gradiff {

// A known reason for a divergence, as it applies to one case.
struct Cause {
  std::string name;
  std::string description;
  std::string link = {};
  // "documented" or "open bug".
  std::string status = {};
  std::string remedy = {};
  // Whether the remedy was seen to remove this divergence.
  bool remedy_was_tried = false;
};

// A change that removes a divergence if it has the cause in question.
struct Cure {
  std::vector<Setting> settings;
  // Options of the program's statements, which go back to their defaults.
  std::vector<std::string> dropped_options;

  bool empty() const { return settings.empty() && dropped_options.empty(); }
  Program applied_to(Program program) const;
};

// Those in known_causes.json and in users' files. docs/triage.md describes the format.
class KnownCauses {
 public:
  // Judges the same case again with the cure.
  using Experiment = std::function<Judgement(const Cure&)>;

  KnownCauses();
  // A cause replaces an earlier one of its name. Throws InputError.
  void add_file(const Path& file);

  // The first whose pattern fits and whose cure, if it has one, works. `uses` names the features
  // of the case, as `contents` does for a program. The autocast assumption is not among them: its
  // experiment rewrites the program.
  std::optional<Cause> recognise(const Judgement& judgement, const std::vector<std::string>& uses,
                                 const std::string& torch_version,
                                 const Experiment& experiment) const;

  // `python_value` is the true setting; none is true if backward runs under several contexts.
  Cause false_assumption(const std::optional<std::string>& python_value) const;
  // For a wrong gradient that goes away with the outputs that get none.
  Cause unused_outputs() const;
  // A shipped cause that an experiment in triage/explain/eager_causes.h has shown.
  Cause tried(std::string_view name) const;

 private:
  struct Entry {
    Cause cause;
    std::vector<int> since, before;
    std::vector<std::string> kinds, messages, uses;
    Cure cure;

    bool has_pattern() const { return !(kinds.empty() && messages.empty() && uses.empty()); }
    bool fits(const Judgement& judgement, const std::vector<std::string>& used,
              const std::string& version) const;
  };

  void add(std::string_view text, const std::string& source);
  const Cause& shipped(std::string_view name) const;

  std::vector<Entry> entries_;
};

inline constexpr std::string_view kAssumptionCause = "backward-autocast-assumption";
inline constexpr std::string_view kZerosCause = "zeros-for-none";

}  // namespace gradiff
