#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <string_view>

#include "program/language/op.h"

namespace gradiff {

// What a program may contain besides ops. Each program gets a random subset.
enum class Feature : uint8_t {
  kAutocast,
  kAutocastObject,
  kFalseAssumption,
  kGradMode,
  kGraphBreak,
  kNestedCall,
  kCompileOptions,
  kConfig,
  kModule,
  kModuleHook,
  kTensorHook,
  kGradFlags,
  kCustomFunction,
  kCheckpoint,
  kInnerBackward,
  kSeveralBackwards,
  kCreateGraph,
  kUnusedOutput,
  kLossScale,
  kCompiledAutograd,
  kCaughtError,
  kRepeatCall,
  kScalarArgument,
  kWrite,
  kAliasing,
  kLayout,
  kMixedDtypes,
  kIntegerTensors,
  kEdgeShapes,
  kEdgeValues,
  kBlocks,
};

inline constexpr size_t kFeatureCount = static_cast<size_t>(Feature::kBlocks) + 1;
using FeatureSet = std::bitset<kFeatureCount>;

struct FeatureInfo {
  Feature feature;
  std::string_view name;
  // The share of programs that may use it.
  double share;
  std::string_view description;
};

const std::array<FeatureInfo, kFeatureCount>& all_features();

// What the user asked the generator for. Weights multiply the defaults, and 0 excludes.
class Selection {
 public:
  explicit Selection(Device device = Device::kCpu) : device_(device) {}

  // Each takes a comma-separated list: `name` includes only what is so named, `-name` excludes,
  // and `name=3` weights. For ops, a name may be a group's. Both throw InputError.
  void select_ops(std::string_view list);
  void select_features(std::string_view list);
  // Gives the feature this weight, unless the user gave it one.
  void suggest(Feature feature, double weight);

  // How many independent chains of ops a compiled function gets. Where a compile has a large fixed
  // cost, as Inductor's has, several cost little more than one.
  int subgraphs = 1;
  // Adds the settings and the long dims on which Inductor's choice of Triton kernel depends.
  bool for_triton = false;

  Device device() const { return device_; }
  double weight(const Op& op) const;
  double weight(Feature feature) const;
  // Whether the user excluded it by name, rather than by including others.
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
