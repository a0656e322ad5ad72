#pragma once

// The table that tells the native engines how to run each construct. They skip a program with a
// construct that the table lacks, so adding one to the language needs no change to the engines.

#include <string_view>
#include <unordered_map>

#include "runtime/native/eager/interpreter.h"

namespace gradiff::native {

// The native meaning of one construct. Every field is optional, and a definition with none set
// accepts the construct and does nothing.
struct Construct {
  // For a scope such as `autocast`, the interpreter calls `enter` before the body and `leave` after
  // it. The interpreter itself then restores the autocast and grad modes, so `leave` need not.
  void (*enter)(Tape&, const Statement&) = nullptr;
  void (*leave)(Tape&) = nullptr;
  // Runs a construct that has no body, such as `backward` or a function call. The native compiler
  // treats every such construct except a call as a graph break.
  void (*run)(Interpreter&, const Statement&) = nullptr;

  // Whether the statement may look at the gradient of a tensor that is not a program input. Such a
  // gradient would be invisible inside a compiled graph.
  bool (*observes_intermediates)(const Program&, const Statement&) = nullptr;
  // Whether compiled autograd captures the backward passes that the statement, or its body, runs.
  bool (*compiles_backward)(const Statement&) = nullptr;
};

// The table of native constructs, keyed by the address of each one's `Op`.
class Constructs {
 public:
  void add(std::string_view op, const Construct& construct = {});
  // Returns null if the native engines do not define `op`.
  const Construct* find(const Op& op) const;
  // Throws Unsupported if the native engines do not define `op`.
  const Construct& at(const Op& op) const;

 private:
  std::unordered_map<const Op*, Construct> by_op_;
};

const Constructs& constructs();

void define_scopes(Constructs& table);
void define_autograd(Constructs& table);
void define_functions(Constructs& table);

}  // namespace gradiff::native
