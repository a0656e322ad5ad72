#pragma once

// What the installed PyTorch's compiler can be set to do, and which graphs it rewrites. A worker
// reads this from PyTorch, so that programs follow each release without a change to gradiff.

#include <map>
#include <string>
#include <vector>

#include "program/ir/tensor.h"
#include "program/ir/value.h"

namespace gradiff {

// A sequence of ops that Inductor looks for in a graph and replaces with faster ones.
struct Pattern {
  struct Step {
    Name result;
    // PyTorch's name for the op, such as "aten.add.Tensor". The op "getitem" takes one of the
    // results of an earlier step that has several.
    std::string op;
    // The arguments by their names in ATen, without those that the pattern ignores. A `Ref` names
    // the result of an earlier step, or else stands for any value, the same at each use.
    std::map<std::string, Value> arguments;
  };

  // The function that rewrites the pattern, and its file, such as
  // "torch/_inductor/fx_passes/post_grad.py". Variants of one pattern share these.
  std::string name;
  std::string file;
  // The name of the pass that holds the pattern. It is empty for passes that always run.
  std::string pass = {};
  // True if the pattern is looked for only where a module's weights are frozen into constants.
  bool needs_freezing = false;
  // The types of the example tensors that PyTorch traced the pattern from, if it was traced.
  std::map<Name, TensorType> inputs = {};
  std::vector<Step> steps = {};
};

struct InstalledCompiler {
  // Maps each setting's full name, such as "torch._inductor.config.cpp.simdlen", to its default.
  // The default is `none` unless it is a bool or an integer.
  std::map<std::string, Value> settings;
  // The passes that are off unless a program names them. These and `patterns` are read only if
  // Inductor is under test.
  std::vector<std::string> pre_grad_passes = {};
  std::vector<std::string> post_grad_passes = {};
  std::vector<Pattern> patterns = {};
};

}  // namespace gradiff
