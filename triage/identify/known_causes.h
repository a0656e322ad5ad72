#pragma once

// Known causes are bugs and documented limits of PyTorch that gradiff recognises, so that they are
// not reported as new. docs/triage.md describes the files that list them.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "oracles/judgement.h"
#include "program/ir/program.h"
#include "program/target/setting.h"
#include "support/files.h"

namespace gradiff {

// The cause that was found for one divergence, with the description and the workaround to show the
// user.
struct Cause {
  std::string name;
  std::string description;
  std::string link = {};
  // "documented" or "open bug" for a cause from a known-cause file, and "found by experiment" for a
  // script's own compiler setting.
  std::string status = {};
  std::string remedy = {};
  // True if gradiff reran the program or script with the workaround in `remedy`, and the divergence
  // went away.
  bool remedy_was_tried = false;
};

// A cure is a known cause's workaround in a form that gradiff can apply: compiler settings to add
// and options to drop. If it removes a divergence, that confirms the cause.
struct Cure {
  std::vector<Setting> settings;
  // The names of options, such as `use_reentrant`, that are reset to their defaults in every
  // statement of the program.
  std::vector<std::string> dropped_options;

  bool empty() const { return settings.empty() && dropped_options.empty(); }
  Program applied_to(Program program) const;
};

// Holds the causes in triage/assets/known_causes.json and in the user's `--known` files.
class KnownCauses {
 public:
  // A function that applies a known cause's workaround to the diverging program or script, and
  // judges it again.
  using Experiment = std::function<Judgement(const Cure&)>;

  KnownCauses();
  // A cause in the file replaces an earlier cause of the same name. Throws InputError.
  void add_file(const Path& file);

  // Returns the first known cause whose `recognise` pattern matches the divergence and whose
  // workaround, if it has one, removes the divergence in `experiment`. `uses` names the ops,
  // constructs and options in the program or script. A cause without a pattern is never returned.
  std::optional<Cause> recognise(const Judgement& judgement, const std::vector<std::string>& uses,
                                 const std::string& torch_version,
                                 const Experiment& experiment) const;

  // Returns the cause for a false `backward_pass_autocast` assumption. `python_value` is the
  // correct setting, and is empty if backward runs under several autocast states so that no setting
  // is correct.
  Cause false_assumption(const std::optional<std::string>& python_value) const;
  // Returns the cause for a wrong gradient that goes away once a compiled function stops returning
  // outputs that get no gradient.
  Cause unused_outputs() const;
  // Returns the built-in cause of this name with `remedy_was_tried` set, so that the report tells
  // the user that its workaround removed the divergence.
  Cause tried(std::string_view name) const;

 private:
  struct Entry {
    Cause cause;
    std::vector<int> since, before;
    std::vector<std::string> kinds, symptoms, messages, uses;
    Cure cure;

    bool has_pattern() const {
      return !(kinds.empty() && symptoms.empty() && messages.empty() && uses.empty());
    }
    bool fits(const Judgement& judgement, const std::vector<std::string>& used,
              const std::string& version) const;
  };

  void add(std::string_view text, const std::string& source);
  const Cause& shipped(std::string_view name) const;

  std::vector<Entry> entries_;
};

// The names of the causes in known_causes.json that gradiff detects with code written for that
// cause.
inline constexpr std::string_view kAssumptionCause = "backward-autocast-assumption";
inline constexpr std::string_view kZerosCause = "zeros-for-none";
inline constexpr std::string_view kEagerBatchNormCause = "eager-batch-norm-layout";
inline constexpr std::string_view kEagerAttentionCause = "eager-attention-nonfinite";
inline constexpr std::string_view kEagerNanGradientCause = "eager-gradient-at-nan";
inline constexpr std::string_view kEagerAutocastCacheCause = "eager-autocast-cache";

}  // namespace gradiff
