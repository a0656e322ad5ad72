#pragma once

// The known causes that are in effect: the catalogue in corpus/findings/, which is built into the
// binary, and the user's `--known` files.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/embedded.h"
#include "support/files.h"
#include "triage/identify/known_cause.h"

namespace gradiff {

std::vector<EmbeddedFile> catalogue_files();

class KnownCauses {
 public:
  // A function that applies a known cause's workaround to the diverging program or script, and
  // judges it again.
  using Experiment = std::function<Judgement(const Cure&)>;
  // A function that tells whether the PyTorch under test still has this cause.
  using StillThere = std::function<bool(const KnownCause&)>;

  KnownCauses();
  // Adds a JSON file or a catalogue entry. A cause in it replaces an earlier cause of the same
  // name. Throws InputError.
  void add_file(const Path& file);
  // Throws InputError if there is no cause of this name.
  void remove(const std::string& name);

  const std::vector<KnownCause>& all() const { return causes_; }
  // `find` returns null for a name that is not in effect, and `named` throws InputError.
  const KnownCause* find(std::string_view name) const;
  const KnownCause& named(const std::string& name) const;

  // Tries the causes that have a priority, and so need no reduced program. Returns the first whose
  // pattern fits the divergence and whose workaround, if it has one, removes the divergence in
  // `experiment`. `uses` names the ops, constructs and options in the program or script.
  std::optional<Cause> recognise(const Judgement& judgement, const std::vector<std::string>& uses,
                                 const std::string& torch_version, const Experiment& experiment,
                                 const StillThere& is_still_there = {}) const;

  // The next three functions describe causes that gradiff has established by an experiment of
  // their own. They return nothing if the cause is not in effect.

  // Returns the cause for a false `backward_pass_autocast` assumption. `python_value` is the
  // correct setting, and is empty if backward runs under several autocast states so that no setting
  // is correct.
  std::optional<Cause> false_assumption(const std::optional<std::string>& python_value) const;
  // Returns the cause for a wrong gradient that goes away once a compiled function stops returning
  // outputs that get no gradient.
  std::optional<Cause> unused_outputs() const;
  // Returns the cause of this name with `remedy_was_tried` set, so that the report tells the user
  // that its workaround removed the divergence.
  std::optional<Cause> tried(std::string_view name) const;

 private:
  void add(KnownCause known, const std::string& source);
  void add_further_repro(const KnownCause& further, const std::string& source);

  // Those with a priority come first, in its order.
  std::vector<KnownCause> causes_;
};

// The names of the causes that gradiff detects with code written for that cause.
inline constexpr std::string_view kAssumptionCause = "backward-autocast-assumption";
inline constexpr std::string_view kZerosCause = "zeros-for-none";
inline constexpr std::string_view kEagerBatchNormCause = "eager-batch-norm-layout";
inline constexpr std::string_view kEagerAttentionCause = "eager-attention-nonfinite";
inline constexpr std::string_view kEagerNanGradientCause = "eager-gradient-at-nan";
inline constexpr std::string_view kEagerAutocastCacheCause = "eager-autocast-cache";

}  // namespace gradiff
