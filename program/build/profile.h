#pragma once

// The weights and limits under which one program is built. The generator draws a new profile for
// each program, so that programs differ in kind and not only in detail.

#include <set>
#include <vector>

#include "program/build/features.h"
#include "program/language/op.h"
#include "program/target/installed_compiler.h"
#include "program/target/sampled_op.h"
#include "support/containers.h"

namespace gradiff {

struct Profile {
  FeatureSet features;
  // The moves (functions that emit a construct) of the features that this program may use.
  std::vector<const Move*> moves;
  // How often each op is drawn, in the order of `all_ops()`.
  std::vector<double> op_weights;
  // The ops that `Selection::excludes`, such as relu for `--ops -relu`. They never appear, not even
  // as part of a construct or of a fixed sequence of ops.
  std::set<const Op*> excluded_ops;
  // All ops that `--ops` does not select, whether it excludes them explicitly or lists only others.
  // The generator does not use these to reshape or cast an operand.
  std::set<const Op*> unselected_ops;
  // The sizes that new dims are drawn from.
  std::vector<int64_t> sizes;
  // If a new tensor would have more elements than this, all but one of its dims are shortened.
  int64_t usual_elements = 1500;
  // The most elements that an op's result may have. An input may have twice as many.
  int64_t most_elements = 20000;
  DType dtype = DType::kF32;
  // The probability that a floating input requires grad.
  double grad_share = 0;
  int op_budget = 0;
  // How many independent chains of ops a compiled function gets.
  int subgraphs = 1;
  bool for_inductor = false;
  // Whether the program is for Inductor's Triton code, on a GPU or in Triton's interpreter.
  bool for_triton = false;
  // The compiler under test, or null if none was asked, and how often to draw each of its patterns.
  const InstalledCompiler* installed = nullptr;
  std::vector<double> pattern_weights = {};
  // The custom ops and the ops from OpInfo that this program may call.
  std::vector<const SampledOp*> sampled_ops = {};

  bool has(const Feature& feature) const { return contains(features, &feature); }
};

}  // namespace gradiff
