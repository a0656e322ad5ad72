#pragma once

#include "program/language/args.h"
#include "support/rng.h"

// How an op's declaration says what to generate for each parameter. A draw need not be valid: the
// op's rule judges it, and the generator draws again.
namespace gradiff {

// What a further operand must hold.
struct Request {
  TensorType type;
  Range range = Range::kAny;
  // False for masks, targets and statistics.
  bool differentiable = true;
  // True for operands that the op writes to.
  bool exclusive = false;
  // If not 0, indices below this, which do not repeat along `distinct_along`.
  int64_t index_bound = 0;
  std::optional<int> distinct_along = {};
  // For weights: how many products are summed, so that results stay near 1.
  int64_t fan_in = 1;
};

// The generator, as op declarations see it.
class Draw {
 public:
  virtual ~Draw() = default;

  virtual Rng& rng() = 0;
  // The arguments drawn so far.
  virtual const Args& args() const = 0;
  // A size for a new dim, and a shape for a new tensor.
  virtual int64_t size() = 0;
  virtual Shape shape(Ranks ranks) = 0;
  // A dtype for an operand that is promoted with one of `dtype`: usually the same.
  virtual DType beside(DType dtype) = 0;
  // A tensor to continue from, preferably the latest result.
  virtual Value pick(const Input& input) = 0;
  // A tensor of exactly this kind, old or new.
  virtual Value supply(const Request& request) = 0;

  virtual TensorType type_of(const Value& tensor) const = 0;

  const Tensor& x() const { return args().x(); }
  // A dim of a tensor of that rank, counted from either end.
  int64_t axis(int rank);
  // `shape` with some dims set to 1 or dropped from the front.
  Shape broadcastable(Shape shape);
  Value indices(Shape shape, int64_t bound, std::optional<int> distinct_along = {});
};

using ShapeDraw = std::function<Shape(Draw&)>;

Domain numbers(std::vector<Value> choices);
Domain integers(int64_t low, int64_t high);
Domain integer(const std::function<int64_t(Draw&)>& draw);
// `count` integers, or one that stands for them all.
Domain integer_tuple(int count, int64_t low, int64_t high);
Domain integer_list(const ShapeDraw& draw);
Domain one_of(std::vector<std::string> words);
Domain dtypes(DTypes choices);
// One dim of the first operand, and several.
Domain axis();
Domain axes();
// A position along the first operand's `dim`.
Domain position();

// Tensors with the first operand's dtype.
Domain shaped(const ShapeDraw& shape, Range range = Range::kAny);
Domain like_input(Range range = Range::kAny);
Domain broadcasting(Range range = Range::kAny);
// The same, but never requiring grad.
Domain constant(const ShapeDraw& shape, Range range = Range::kAny);
// Scaled down by the first operand's size along `summed_dim`.
Domain weights(const ShapeDraw& shape, int summed_dim = -1);
// A bool tensor that broadcasts to the first operand.
Domain mask();
// A number or a tensor, of any dtype that promotes with the first operand's.
Domain operand(Range range = Range::kAny);
// The same without numbers.
Domain promoting(Range range = Range::kAny);

// Adds `dim`, `start`, `end` and `step`, as `sliced_shape` reads them.
Op& slicing(Op& op);
// Adds `offset`, `dim1` and `dim2`, as `diagonal_shape` reads them.
Op& along_diagonal(Op& op);

Shape input_shape(Draw& draw);
// The first operand's size along dim 1.
Shape channel_shape(Draw& draw);

}  // namespace gradiff
