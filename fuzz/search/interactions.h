#pragma once

#include <unordered_map>

#include "program/ir/program.h"

namespace gradiff {

// Most compiler bugs need two things to meet. These are the meetings in one program, as hashes,
// each once. They follow from the text alone.
struct Interactions {
  // A compiled op with its options, the kind of its operands, and the ops that made those.
  std::vector<uint64_t> of_ops;
  // Any two of its scopes, wrappers, settings, actions, writes and kinds of call.
  std::vector<uint64_t> of_constructs;
};

// Nothing for a program that fails the checker.
Interactions interactions_of(const Program& program, Device device);

// How often each interaction has been compiled.
class Familiarity {
 public:
  void add(const Interactions& interactions, int times);
  // Each counts 1 at first, and less the more often it has been met.
  double novelty(const std::vector<uint64_t>& interactions) const;

 private:
  std::unordered_map<uint64_t, int> times_;
};

}  // namespace gradiff
