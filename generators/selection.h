#pragma once

// The user's `--ops` and `--features`, which narrow or weight what the generator draws.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "program/build/features.h"
#include "program/ir/program.h"
#include "program/language/op.h"
#include "program/target/installed_compiler.h"
#include "program/target/sampled_op.h"
#include "program/target/target.h"

namespace gradiff {

// The weights that `--ops` and `--features` give to ops and features. Each weight multiplies the
// generator's default frequency, so a weight of 0 excludes the op or feature.
class Selection {
 public:
  using WeightedOps = std::vector<std::pair<const SampledOp*, double>>;

  explicit Selection(Device device = Device::kCpu) : device_(device) {}

  // `select_ops` and `select_features` read a comma-separated list, and throw InputError for a bad
  // one. `name` selects an entry and excludes all unlisted ones, `-name` excludes it, and `name=3`
  // gives it a weight. `select_ops` also accepts a group of ops, ATen's name for an op,
  // and the name of a custom op or an op from OpInfo, which is checked when those are offered.
  void select_ops(std::string_view list);
  void select_features(std::string_view list);

  // Lets programs call those of the user's `ops` that `select_ops` has not left out. `ops` must
  // outlive the selection. Throws InputError if `--ops` names an op that is missing or unusable.
  void offer_custom_ops(const std::vector<SampledOp>& ops);
  const WeightedOps& custom_ops() const { return custom_ops_; }
  // Does the same for the ops of PyTorch's OpInfo. `absence` says why there are none, if so. Call
  // it after `aim_at` and `offer_custom_ops`.
  void offer_opinfo(const std::vector<SampledOp>& ops, const std::string& absence);
  const WeightedOps& opinfo_ops() const { return opinfo_ops_; }
  // Whether programs could use an op from OpInfo, which is then worth reading.
  bool wants_opinfo() const;
  void drop_sampled_ops();
  // Whether `--ops` names a sampled op, so that no program can be made before those are offered.
  bool awaits_sampled_ops() const;
  // Whether `--ops` lists the ops to use, and does not merely exclude or weight some.
  bool lists_ops() const { return ops_.only_named; }

  // Gives the feature this weight, unless the user gave it one.
  void suggest(const Feature& feature, double weight);

  // How many independent chains of ops a compiled function gets. Where a compile has a large fixed
  // cost, as Inductor's has, several chains cost little more than one.
  int subgraphs = 1;

  // If set, programs get the features and settings that are aimed at Inductor.
  bool for_inductor = false;
  // If set, programs also get the compiler settings and the long dims that make Inductor choose
  // between its kinds of Triton kernel.
  bool for_triton = false;

  // If set, no tensor requires grad, so that a backend is never given a backward graph.
  bool is_forward_only = false;

  // Aims programs at this backend. They then use the settings and patterns of `installed`, and no
  // setting that it lacks. `installed` may be null, and must otherwise outlive the selection.
  void aim_at(const Target& target, const InstalledCompiler* installed);
  const InstalledCompiler* installed() const { return installed_; }
  const std::vector<std::string>& harmless_settings() const { return harmless_settings_; }
  const std::vector<double>& pattern_weights() const { return pattern_weights_; }

  // Multiplies how often the op is drawn.
  void favour(const Op& op, double factor);
  // A choice is a setting, an optional pass, a pattern, an op or a costly feature, by its name. Its
  // weight on Inductor is the product of what `--focus` gives it and what the campaign has learnt.
  void favour_choice(const std::string& name, double factor) { favoured_choices_[name] = factor; }
  void learn_choices_from(std::function<double(const std::string&)> weight) {
    learnt_weight_ = std::move(weight);
  }
  double learnt_weight(const std::string& name) const;
  double choice_weight(const std::string& name) const;
  // Returns the probability of a choice whose probability at weight 1 is `usual`. The weight
  // multiplies the odds, so that some programs stay without the choice.
  double choice_chance(const std::string& name, double usual) const;

  Device device() const { return device_; }
  double weight(const Op& op) const;
  double weight(const Feature& feature) const;

  // Whether the op must not appear at all. That holds if `--ops` excludes it or its group, as
  // `-relu` does. If the op is merely absent from a list of selected ops, programs may still use it
  // to fit other ops together, unless they are for a third party's backend.
  bool excludes(const Op& op) const;
  // Whether a program for a third party's backend keeps to `--ops`, and whether any program keeps
  // to `is_forward_only`.
  bool admits(const Program& program) const;

 private:
  struct Weights {
    std::map<std::string, double, std::less<>> by_name;
    bool only_named = false;

    void read(std::string_view list, const std::vector<std::string>& known, std::string_view flag);
    std::optional<double> find(std::string_view name) const;
    double otherwise() const { return only_named ? 0 : 1; }
  };

  std::optional<double> stated_weight(const Op& op) const;
  bool selects_any(bool (*is_kind)(const std::string&)) const;
  double opinfo_weight(const std::string& callable) const;
  double unnamed_opinfo_weight() const;

  Device device_;
  Weights ops_;
  Weights features_;
  // The weights in `ops_`, resolved from names to ops once, because every profile reads them all.
  std::unordered_map<const Op*, double> stated_op_weights_;

  WeightedOps custom_ops_;
  WeightedOps opinfo_ops_;
  bool is_for_export_ = false;
  bool is_for_third_party_ = false;

  const InstalledCompiler* installed_ = nullptr;
  std::vector<std::string> harmless_settings_;
  std::vector<double> pattern_weights_;
  std::map<std::string, double> favoured_choices_;
  std::function<double(const std::string&)> learnt_weight_;
};

}  // namespace gradiff
