#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "program/ir/tensor.h"

namespace gradiff {

enum class Verdict : uint8_t {
  kAgree,
  kRounding,
  kDiverge,
  kInconclusive,
  kNotCompiled,
  kSkipped,
  kInvalid
};

enum class DivergenceKind : uint8_t {
  kValue,
  kGradient,
  kStructure,
  kState,
  kException,
  kCrash,
  kHang
};

std::string_view name_of(Verdict verdict);
std::string_view name_of(DivergenceKind kind);

// What a script with no envelope can test, to tell whether a divergence is still there. Each is a
// statement about eager and compiled results that holds once it is gone.
namespace witness {

// They differ by at most `bound` at `index`, or are the same non-finite value.
struct Element {
  Shape index;
  double bound;
};
// Their difference, summed along eager's signs and relative to eager's size, is at most `bound`.
struct Scale {
  double bound;
};
// Their distance, relative to eager's norm, is at most `bound`.
struct Distance {
  double bound;
};
// The narrower `dtype` holds all the values exactly in both or in neither.
struct Precision {
  DType dtype;
};
// This Python expression of the tensor `t` is equal.
struct Property {
  std::string expression;
};
// It overlaps `other` in both or in neither.
struct Alias {
  std::string other;
};
// This Python expression is equal afterwards.
struct State {
  std::string expression;
};
// Both finish, or neither.
struct Outcome {
  bool eager_fails = false;
};

}  // namespace witness

using Witness = std::variant<witness::Outcome, witness::Element, witness::Scale, witness::Distance,
                             witness::Precision, witness::Property, witness::Alias, witness::State>;

struct Divergence {
  DivergenceKind kind;
  // What differs, without names or numbers, so that it stays the same while a case is reduced.
  std::string symptom;
  // The tensor, if it is about one.
  std::string label = {};
  int line = 0;
  Witness witness = {};
};

// One element's distances from its float64 value, and the most that rounding explains.
struct Sample {
  double limit, eager_error, compiled_error;
};

// What messages call the two runs.
struct Sides {
  std::string eager = "eager";
  std::string compiled = "compiled";

  std::string in_eager() const { return "in " + eager; }
  std::string when_compiled() const {
    return (compiled == "compiled" ? "when " : "in ") + compiled;
  }
};

// How one tensor compares with its float64 value. Errors are norms relative to that value's.
struct Figures {
  std::string label;
  DType dtype = DType::kF32;
  size_t elements = 0;
  size_t differing = 0;
  size_t outside = 0;
  double eager_error = 0;
  double compiled_error = 0;
  // How far the noisy runs are from it.
  double spread = 0;
  // Between eager and compiled, as `assert_close` would print them.
  double largest_difference = 0;
  double largest_relative_difference = 0;
  // A narrower dtype that holds all the compiled values but not eager's.
  std::optional<DType> compiled_grid = {};
  // Eager is further from float64 than rounding explains, and compiled is not.
  bool eager_is_far = false;

  // Both sides as they print, if it is a Python value and not a tensor.
  std::string eager_text = {};
  std::string compiled_text = {};

  // The element that is furthest out, measured in envelope widths. If none is outside, the one
  // with the largest difference.
  Shape index = {};
  double truth = 0;
  double eager = 0;
  double compiled = 0;
  double width = 0;
  // Some of the elements of a tensor that is outside, that one among them.
  std::vector<Sample> samples = {};
};

struct Judgement {
  Verdict verdict = Verdict::kAgree;
  // One sentence.
  std::string reason;
  std::optional<Divergence> divergence = {};
  // Of the diverging tensor, or of the one with the largest difference.
  std::optional<Figures> figures = {};
  Sides sides = {};

  bool diverges() const { return verdict == Verdict::kDiverge; }
  bool agrees() const { return verdict == Verdict::kAgree || verdict == Verdict::kRounding; }
};

}  // namespace gradiff
