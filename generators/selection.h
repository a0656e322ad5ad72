#pragma once

// The user's `--ops` and `--features`, which narrow or weight what the generator draws.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/build/features.h"
#include "program/language/op.h"

namespace gradiff {

// A selection's weights multiply the generator's defaults, and a weight of 0 excludes.
class Selection {
 public:
  explicit Selection(Device device = Device::kCpu) : device_(device) {}

  // These two read a comma-separated list, in which `name` includes only what is so named, `-name`
  // excludes, and `name=3` weights. An op's name may also be a group's. They throw InputError.
  void select_ops(std::string_view list);
  void select_features(std::string_view list);

  // Gives the feature this weight, unless the user gave it one.
  void suggest(const Feature& feature, double weight);

  // How many independent chains of ops a compiled function gets. Where a compile has a large fixed
  // cost, as Inductor's has, several chains cost little more than one.
  int subgraphs = 1;

  // Adds the settings and the long dims on which Inductor's choice of Triton kernel depends.
  bool for_triton = false;

  Device device() const { return device_; }
  double weight(const Op& op) const;
  double weight(const Feature& feature) const;

  // Whether the user excluded the op by name, rather than by including only others.
  bool excludes(const Op& op) const;

 private:
  struct Weights {
    std::map<std::string, double, std::less<>> by_name;
    bool only_named = false;

    void read(std::string_view list, const std::vector<std::string>& known, std::string_view flag);
    std::optional<double> find(std::string_view name) const;
    double otherwise() const { return only_named ? 0 : 1; }
  };

  std::optional<double> stated_weight(const Op& op) const;

  Device device_;
  Weights ops_;
  Weights features_;
};

}  // namespace gradiff
