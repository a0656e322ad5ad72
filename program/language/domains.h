#pragma once

#include "program/language/args.h"
#include "support/rng.h"

// Common domains for the parameters of ops. A domain tells the generator how to draw an argument.
// The argument need not be valid: if the op's type rule refuses it, the generator draws again.
namespace gradiff {

// Describes an operand that an op's declaration asks the generator for.
struct Request {
  TensorType type;
  Range range = Range::kAny;
  // False for an operand that must not require grad, such as a mask, a target or a running
  // statistic.
  bool differentiable = true;
  // If true, the operand is a new input that no other op may use, for example because this op
  // writes to it.
  bool exclusive = false;
  // If this is not 0, the operand is a tensor of indices that are all less than this bound. If
  // `distinct_along` is set, no index repeats along that dim.
  int64_t index_bound = 0;
  std::optional<int> distinct_along = {};
  // For a layer's weight tensor, the number of products that are summed into each output element.
  // The generator scales the weight's values down accordingly, so that the outputs stay near 1.
  int64_t fan_in = 1;
};

// The part of the generator that op declarations use to draw arguments.
class Draw {
 public:
  virtual ~Draw() = default;

  virtual Rng& rng() = 0;
  // The arguments that have been drawn so far for the current statement.
  virtual const Args& args() const = 0;
  // `size` draws the size of a new dim, and `shape` draws the shape of a new tensor.
  virtual int64_t size() = 0;
  virtual Shape shape(Ranks ranks) = 0;
  // Draws the dtype for an op's second operand, given the first operand's `dtype`. The two are
  // equal unless the program has the feature `mixed_dtypes`.
  virtual DType beside(DType dtype) = 0;
  // Chooses an op's first operand, and prefers the latest result.
  virtual Value pick(const Input& input) = 0;
  // Finds or creates a tensor that meets the request exactly.
  virtual Value supply(const Request& request) = 0;

  virtual TensorType type_of(const Value& tensor) const = 0;

  const Tensor& x() const { return args().x(); }
  // Draws a dim for a tensor of this rank. The dim may be negative, to count from the end.
  int64_t axis(int rank);
  // Draws a shape that broadcasts to `shape`, by setting some dims to 1 or dropping leading ones.
  Shape broadcastable(Shape shape);
  Value indices(Shape shape, int64_t bound, std::optional<int> distinct_along = {});
};

using ShapeDraw = std::function<Shape(Draw&)>;

Domain numbers(std::vector<Value> choices);
Domain integers(int64_t low, int64_t high);
Domain integer(const std::function<int64_t(Draw&)>& draw);
// A list of `count` integers from `low` to `high`, or a single integer that stands for all of them.
Domain integer_tuple(int count, int64_t low, int64_t high);
Domain integer_list(const ShapeDraw& draw);
Domain one_of(std::vector<std::string> words);
Domain dtypes(DTypes choices);
// `axis` draws one dim of the op's first operand, and `axes` draws one or several of its dims.
Domain axis();
Domain axes();
// An index into the first operand along the dim that the argument `dim` names.
Domain position();

// `shaped`, `like_input` and `broadcasting` draw a tensor with the dtype of the op's first operand.
// Its shape is, in that order, drawn by `shape`, equal to that operand's, or broadcastable to it.
Domain shaped(const ShapeDraw& shape, Range range = Range::kAny);
Domain like_input(Range range = Range::kAny);
Domain broadcasting(Range range = Range::kAny);
// A tensor with the first operand's dtype that never requires grad.
Domain constant(const ShapeDraw& shape, Range range = Range::kAny);
// Draws the weight tensor of an op such as `linear`, which sums over `summed_dim` of its first
// operand. The longer that dim, the smaller the weights, so that the op's results stay near 1.
Domain weights(const ShapeDraw& shape, int summed_dim = -1);
// A bool tensor that broadcasts to the first operand.
Domain mask();
// A number or a tensor, of any dtype that promotes with the first operand's.
Domain operand(Range range = Range::kAny);
// A tensor of any dtype that promotes with the first operand's.
Domain promoting(Range range = Range::kAny);

// Adds the parameters `dim`, `start`, `end` and `step`, which `sliced_shape` reads.
Op& slicing(Op& op);
// Adds the parameters `offset`, `dim1` and `dim2`, which `diagonal_shape` reads.
Op& along_diagonal(Op& op);

Shape input_shape(Draw& draw);
// The shape of a vector with an element for each channel, which is dim 1 of the first operand.
Shape channel_shape(Draw& draw);

}  // namespace gradiff
