// Cuts a program down to chosen statements, while keeping the dataflow between them.
#pragma once

#include <cstddef>
#include <vector>

#include "triage/reduce/dataflow.h"

namespace gradiff {

// Makes slices of one program. A slice holds the *suspects*, which are the statements that the
// caller thinks may cause the failure, and as little else as keeps them connected:
//
// - A value that depends on no suspect becomes a random input.
// - Any other value is replaced by the earliest value of its function that has the same type and
//   depends on the same suspects. Only if there is no such value does its statement stay.
//
// With `erf` as the only suspect:
//
//   a = sin(x)                 a = tensor(f32, [4], normal)
//   b = erf(a)                 b = erf(a)
//   c = cos(b)         ->      d = sum(b)
//   d = sum(c)                 backward(d)
//   e = tanh(d)
//   backward(e)
//
// Every suspect thus still reaches the other suspects, the outputs and the backward passes that it
// reached before. A slice that holds a failure's cause therefore usually fails, which is what lets
// a search halve the suspects.
class Slicer {
 public:
  Slicer(Program program, Device device);
  Slicer(const Slicer&) = delete;
  Slicer& operator=(const Slicer&) = delete;

  // Returns the statements of the given `form` (tensor ops, for example) as indices in
  // `places(program)`, in the order in which they first run.
  std::vector<size_t> statements_of(Form form) const;
  size_t place_count() const { return statements_.size(); }

  // Returns the program cut down to the statements that `is_suspect` flags and those that connect
  // them. `is_suspect` has one flag for each statement in `places(program)`. The caller must run
  // `repair` on the result.
  Program slice(const std::vector<bool>& is_suspect) const;

 private:
  Program program_;
  std::vector<Place> statements_;
  Dataflow flow_;
};

}  // namespace gradiff
