#pragma once

#include <unordered_set>

#include "program/ir/program.h"

namespace gradiff {

// What a program exercises: each op with its dtype, each kind of op with its context, and with the
// context of its backward. They follow from the text alone. Nothing for one that fails the checker.
std::vector<uint32_t> features_of(const Program& program, Device device);

// What a campaign has reached, in two domains that do not crowd each other: program features, and
// the compiler's lines.
class Feedback {
 public:
  struct Gain {
    // libFuzzer's counters to set.
    std::vector<uint32_t> counters;
    size_t new_features = 0;
    std::vector<uint32_t> new_lines = {};

    bool any() const { return new_features > 0 || !new_lines.empty(); }
  };

  Feedback();
  Gain add(const std::vector<uint32_t>& features, const std::vector<uint32_t>& lines);

 private:
  std::vector<bool> has_feature_;
  // Lines get their counters in turn, so that no two share one.
  std::unordered_set<uint32_t> lines_;
};

}  // namespace gradiff
