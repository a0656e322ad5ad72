#pragma once

// The weights and limits under which one program is built. The generator draws a new profile for
// each program, so that programs differ in kind and not only in detail.

#include <set>
#include <vector>

#include "program/build/features.h"
#include "program/language/op.h"
#include "support/containers.h"

namespace gradiff {

struct Profile {
  FeatureSet features;
  // The moves (functions that emit a construct) of the features that this program may use.
  std::vector<const Move*> moves;
  // How often each op is drawn, in the order of `all_ops()`.
  std::vector<double> op_weights;
  // The ops that `--ops` excludes explicitly, as `-relu` does. They never appear in the program,
  // not even as part of a construct or of a fixed sequence of ops.
  std::set<const Op*> excluded_ops;
  // All ops that `--ops` does not select, whether it excludes them explicitly or lists only others.
  // The generator does not use these to reshape or cast an operand.
  std::set<const Op*> unselected_ops;
  // The sizes that new dims are drawn from.
  std::vector<int64_t> sizes;
  // If a new tensor would have more elements than this, all but one of its dims are shortened.
  int64_t usual_elements = 1500;
  DType dtype = DType::kF32;
  // The probability that a floating input requires grad.
  double grad_share = 0;
  int op_budget = 0;
  // How many independent chains of ops a compiled function gets.
  int subgraphs = 1;
  // Whether the program is for Inductor's Triton code, on a GPU or in Triton's interpreter.
  bool for_triton = false;

  bool has(const Feature& feature) const { return contains(features, &feature); }
};

}  // namespace gradiff
