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

// A known reason for a divergence, as it applies to one case.
struct Cause {
  std::string name;
  std::string description;
  std::string link = {};
  // The status of a listed cause is "documented" or "open bug".
  std::string status = {};
  std::string remedy = {};
  // Whether the remedy was seen to remove this divergence.
  bool remedy_was_tried = false;
};

// A cure is a change that removes a divergence if the divergence has a particular known cause.
struct Cure {
  std::vector<Setting> settings;
  // These options of the program's statements are reset to their defaults.
  std::vector<std::string> dropped_options;

  bool empty() const { return settings.empty() && dropped_options.empty(); }
  Program applied_to(Program program) const;
};

// Holds the causes in triage/assets/known_causes.json and in the user's `--known` files.
class KnownCauses {
 public:
  // An experiment judges the diverging program or script again with a cure applied.
  using Experiment = std::function<Judgement(const Cure&)>;

  KnownCauses();
  // A cause in the file replaces an earlier cause of the same name. Throws InputError.
  void add_file(const Path& file);

  // Returns the first cause whose pattern fits the divergence and whose cure, if it has one, works.
  // `uses` lists what the case contains, as `names_used` does for a program. A cause without a
  // pattern is never returned.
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
  // Returns the built-in cause of this name, with its remedy marked as seen to work.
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

// These names belong to the causes in known_causes.json that C++ code runs experiments for.
inline constexpr std::string_view kAssumptionCause = "backward-autocast-assumption";
inline constexpr std::string_view kZerosCause = "zeros-for-none";
inline constexpr std::string_view kEagerBatchNormCause = "eager-batch-norm-layout";
inline constexpr std::string_view kEagerAttentionCause = "eager-attention-nonfinite";
inline constexpr std::string_view kEagerNanGradientCause = "eager-gradient-at-nan";
inline constexpr std::string_view kEagerAutocastCacheCause = "eager-autocast-cache";

}  // namespace gradiff
