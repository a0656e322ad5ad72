#pragma once

// What the oracle concludes about one eager run and one compiled run.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "oracles/symptom.h"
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

// Whether a divergence of this kind is a wrong number in a result or in a gradient.
constexpr bool is_numeric(DivergenceKind kind) {
  return kind == DivergenceKind::kValue || kind == DivergenceKind::kGradient;
}

// A witness is a simple test that tells whether a divergence is still there. A repro script has no
// rounding envelope, so it uses a witness. Each witness states what holds once the bug is fixed.
namespace witness {

// A test that passes if the eager and compiled tensors differ by at most `bound` at `index`, or
// have the same non-finite value there.
struct Element {
  Shape index;
  double bound;
};
// A test for a tensor that is scaled wrongly. It passes if `abs(sum((compiled - eager) *
// sign(eager))) / sum(abs(eager))` is at most `bound`.
struct Scale {
  double bound;
};
// A test that passes if `norm(compiled - eager) / norm(eager)` is at most `bound`.
struct Distance {
  double bound;
};
// A test for a tensor that was wrongly rounded to the narrower `dtype`. It passes if that dtype
// represents the tensor exactly in both runs or in neither.
struct Precision {
  DType dtype;
};
// A test that passes if a Python expression of the diverging tensor `t`, such as `t.dtype`, has
// equal values in the eager and the compiled run.
struct Property {
  std::string expression;
};
// A test that passes if the diverging tensor shares memory with the tensor labelled `other` in both
// runs or in neither.
struct Alias {
  std::string other;
};
// A test that passes if a Python expression that reads PyTorch's global state has equal values
// after the eager and the compiled run.
struct State {
  std::string expression;
};
// A test that passes if the eager and the compiled run both finish, or both fail.
struct Outcome {
  bool eager_fails = false;
};
// A test that passes if the worker's check named `function` finds no fault in the calls of `op`.
struct CustomOpCheck {
  std::string op;
  std::string function;
};

}  // namespace witness

using Witness = std::variant<witness::Outcome, witness::Element, witness::Scale, witness::Distance,
                             witness::Precision, witness::Property, witness::Alias, witness::State,
                             witness::CustomOpCheck>;

// An exception that only one of the two runs raised.
struct RaisedError {
  std::string type;
  std::string message;
  std::string traceback = {};
  // Where it was raised, as "file.py:function".
  std::string function = {};
};

struct Divergence {
  DivergenceKind kind;
  Symptom symptom = {};
  // `label` names the tensor that differs, and is empty if the divergence is not about a tensor.
  std::string label = {};
  int line = 0;
  Witness witness = {};
  std::optional<RaisedError> error = {};
};

// A sample holds one element's distances from its float64 value, and the largest distance that
// rounding explains.
struct Sample {
  double limit, eager_error, compiled_error;
};

// The names that messages use for the two runs that are compared.
struct Sides {
  std::string eager = "eager";
  std::string compiled = "compiled";

  std::string in_eager() const { return "in " + eager; }
  std::string when_compiled() const {
    return (compiled == "compiled" ? "when " : "in ") + compiled;
  }
};

// Measurements of one tensor against its exact float64 value. Each error is a norm, divided by the
// norm of the exact value.
struct Figures {
  std::string label;
  DType dtype = DType::kF32;
  size_t elements = 0;
  // Whether the counts and norms here are of a sample of the tensor's elements.
  bool is_sampled = false;
  size_t differing = 0;
  size_t outside = 0;
  double eager_error = 0;
  double compiled_error = 0;
  // How far the noisy float64 runs are from the exact run, relative to the norm of the exact value.
  double spread = 0;
  // The largest absolute and relative differences between an eager and a compiled element, which
  // are the two numbers that `torch.testing.assert_close` prints.
  double largest_difference = 0;
  double largest_relative_difference = 0;
  // A narrower dtype that represents all compiled values exactly but not all eager values, if there
  // is one. It suggests that the compiled code rounded the tensor to that dtype.
  std::optional<DType> compiled_grid = {};
  // True if eager is further from float64 than rounding explains, while the compiled values are
  // not.
  bool eager_is_far = false;

  // These texts are set only for a Python value, and show that value as each run printed it.
  std::string eager_text = {};
  std::string compiled_text = {};

  // The next five fields describe the element that is furthest outside its envelope or, if no
  // element is outside, the element where eager and compiled differ most.
  Shape index = {};
  double truth = 0;
  double eager = 0;
  double compiled = 0;
  double width = 0;
  // For a tensor that is outside its envelope, these are the elements that the HTML page plots.
  std::vector<Sample> samples = {};
};

struct Judgement {
  Verdict verdict = Verdict::kAgree;
  // The reason is one sentence for the user.
  std::string reason;
  std::optional<Divergence> divergence = {};
  // Error measurements of the diverging tensor. If no tensor diverges, they are of the tensor most
  // worth showing, usually the one with the largest difference.
  std::optional<Figures> figures = {};
  Sides sides = {};
  // How many calls of compiled functions returned after running a graph, and how many without.
  int calls_with_graph = 0;
  int calls_without_graph = 0;

  bool diverges() const { return verdict == Verdict::kDiverge; }
  bool blames_custom_op() const { return divergence && divergence->symptom.blames_custom_op(); }
  bool agrees() const { return verdict == Verdict::kAgree || verdict == Verdict::kRounding; }
  // Whether an experiment on the run that was judged `before` agrees, and was compiled as much as
  // that run. An experiment that only makes a call fall back to eager shows nothing.
  bool agrees_after(const Judgement& before) const;
};

inline Judgement inconclusive(std::string reason) {
  return {Verdict::kInconclusive, std::move(reason)};
}

}  // namespace gradiff
