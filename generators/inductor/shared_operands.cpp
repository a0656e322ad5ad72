#include "generators/inductor/shared_operands.h"

#include <array>

#include "program/build/moves.h"
#include "program/language/rules.h"
#include "support/containers.h"

namespace gradiff {
namespace {

// Grows a graph of tensors that all have one shape, so that any of them can be any op's operand.
// Each public method adds a few ops, and throws RuleError or ProgramError if they do not fit.
class SameShapeGraph {
 public:
  SameShapeGraph(Builder& b, const Ref& start)
      : b_(b), rng_(b.rng()), type_(b.type_of(start)), tensors_{start} {}

  // Runs one of the other methods, and undoes it if it fails.
  void grow(void (SameShapeGraph::*step)()) {
    const std::vector<Ref> before = tensors_;
    const auto try_step = [&] {
      tensors_ = before;
      only_selected_ops(b_, [&] { (this->*step)(); });
    };
    if (!b_.attempt(try_step, 3)) tensors_ = before;
    b_.cursor() = tensors_.back().name;
  }

  void add_input() { tensors_.push_back(b_.new_input({{b_.beside(type_.dtype), type_.shape}})); }

  void add_pointwise() { keep(transformed(rearranged(any()))); }

  void add_combination() {
    const Ref left = any();
    keep(combined(left, rearranged(any())));
  }

  // Reduces one tensor up to three times, each over its own dims. Some of the results are broadcast
  // back into the graph, and the rest are left to become outputs.
  void add_reductions() {
    const Ref source = rng_.chance(0.3) ? rearranged(any()) : any();
    for (int count = rng_.pick({1, 2, 2, 3}); count > 0; --count) {
      const Ref statistic = reduced(source);
      if (rng_.chance(0.6)) keep(combined(rng_.chance(0.6) ? source : any(), statistic));
    }
  }

  // Reads a tensor, overwrites it or a part of it, and reads it again.
  void add_write_between_reads() {
    Ref target = any();
    const Tensor& tensor = b_[target.name];
    if (tensor.overlapping || (tensor.leaf && tensor.requires_grad()) || rng_.chance(0.15))
      target = b_.apply("clone", {target});
    const Ref before = rng_.chance(0.25) ? reduced(target) : transformed(rearranged(target));
    if (rng_.chance(0.5)) {
      b_.emit(make(rng_.pick({"copy_", "copy_", "add_", "mul_"}),
                   {target, rng_.chance(0.6) ? before : any()}));
    } else {
      Ref part = target;
      if (rng_.chance(0.4)) part = emit_any(Trait::kView, target);
      b_.emit_any([](const Op& op) { return op.has(Trait::kInPlace); }, {part});
    }
    const Ref after = rearranged(target);
    keep(rng_.chance(0.5) ? combined(after, before) : transformed(after));
    if (b_.type_of(before).shape == type_.shape) tensors_.push_back(before);
  }

  // Reads or writes through indices that the graph itself computes.
  void add_indirect_access() {
    const Ref source = any();
    const int64_t dim = any_dim();
    const bool is_vector = rng_.chance(0.5);
    const Ref index = computed_index(dim, is_vector);
    if (rng_.chance(0.65)) {
      const Op& read = op_named(is_vector ? rng_.pick({"index", "index_select"}) : "gather");
      b_.emit(b_.draw(read, {source, dim, index}));
    } else {
      b_.apply(is_vector ? "index_add" : "scatter_add", {source, dim, index, any()});
    }
    const Ref result{b_.cursor()};
    keep(rng_.chance(0.5) ? combined(result, any()) : result);
  }

  // Emits a product or a convolution that keeps the shape, with ops before and after it.
  void add_product() {
    const Ref input = transformed(any());
    const DType dtype = b_.type_of(input).dtype;
    const auto weight = [&](Shape shape, int64_t fan_in) {
      return b_.supply({.type = {dtype, std::move(shape)}, .fan_in = fan_in});
    };
    Ref product;
    if (type_.rank() >= 3 && rng_.chance(0.5)) {
      const int64_t channels = type_.size(1);
      const auto kernel = rng_.pick<int64_t>({1, 3});
      const Shape shape = concat({channels, channels}, Shape(type_.rank() - 2, kernel));
      product = b_.apply(type_.rank() == 3 ? "conv1d" : "conv2d", {input, weight(shape, channels)},
                         {{"padding", kernel / 2}});
    } else {
      const int64_t width = type_.size(-1);
      const Value matrix = weight({width, width}, width);
      product = b_.apply(rng_.pick({"matmul", "linear"}), {input, matrix});
    }
    const Value bias = b_.supply({{dtype, b_.broadcastable(type_.shape)}});
    keep(transformed(combined(product, rng_.chance(0.5) ? bias : any())));
  }

  // Emits any op that happens to keep the shape, such as a scan, a norm or a scatter.
  void add_other_op() {
    const auto is_wanted = [](const Op& op) {
      return op.first && contains(std::array{"scan", "norm", "softmaxes", "order", "arrangement",
                                             "indexing", "cast", "logic"},
                                  op.group);
    };
    b_.emit_any(is_wanted, {rearranged(any())});
    keep({b_.cursor()});
  }

 private:
  Ref any() { return rng_.chance(0.3) ? tensors_.back() : rng_.pick(tensors_); }
  int64_t any_dim() { return rng_.between(0, type_.rank() - 1); }

  void keep(const Ref& tensor) {
    require(b_.type_of(tensor).shape == type_.shape, "the graph's shape");
    tensors_.push_back(tensor);
  }

  Ref emit_any(Trait trait, const Ref& operand) {
    b_.emit_any([&](const Op& op) { return op.has(trait); }, {operand});
    return {b_.cursor()};
  }

  Ref transformed(const Ref& tensor) {
    b_.cursor() = tensor.name;
    return grow_pointwise(b_, 1);
  }

  Ref combined(const Ref& left, const Value& right) {
    if (rng_.chance(0.12))
      return b_.apply("where", {left, right, b_.apply("gt", {rearranged(any()), 0})});
    return b_.apply(rng_.pick({"add", "add", "mul", "mul", "sub", "maximum", "minimum"}),
                    {left, right});
  }

  Ref reduced(const Ref& source) {
    Statement reduction = b_.draw(
        op_named(rng_.pick({"sum", "sum", "sum", "mean", "amax", "amin", "var", "argmax", "argmin",
                            "max_along", "prod", "any", "var_mean", "logsumexp"})),
        {source});
    reduction["keepdim"] = rng_.chance(0.8);
    return {b_.emit(std::move(reduction)).at(0)};
  }

  // Returns the tensor, or one with its shape whose elements come from other places in it. An op
  // that reads the result cannot run in step with the op that wrote the tensor.
  Ref rearranged(const Ref& tensor) {
    const Shape& shape = type_.shape;
    const int64_t dim = any_dim();
    const int64_t other = (dim + rng_.between(1, type_.rank() - 1)) % type_.rank();
    const int64_t size = shape[dim];
    const auto slice = [&](int64_t start, int64_t end, int64_t step = 1) {
      return b_.apply("slice", {tensor, dim, start, end, step});
    };
    const int64_t cut = rng_.between(1, size - 1);
    switch (rng_.weighted({7, 4, 1.5, 1, 1.5, 1.5, 1, 0.7})) {
      case 0:
        return tensor;
      case 1: {
        const Ref swapped = b_.apply("transpose", {tensor, dim, other});
        return size == shape[other] ? swapped : b_.apply("reshape", {swapped, shape});
      }
      case 2:
        return b_.apply("flip", {tensor, Shape{dim}});
      case 3:
        return b_.apply("roll", {tensor, cut, dim});
      case 4:
        return b_.apply("expand", {slice(cut - 1, cut), shape});
      case 5: {
        const Ref tail = transformed(slice(cut, size));
        return b_.apply("cat", {Value::List{tail, slice(0, cut)}, dim});
      }
      case 6: {
        Shape padding(2 * (type_.rank() - dim));
        padding[padding.size() - rng_.between(1, 2)] = cut;
        return b_.apply("pad", {slice(0, size - cut), padding});
      }
      default:
        require(size % 2 == 0, "an even size");
        return b_.apply("repeat_interleave", {slice(rng_.between(0, 1), size, 2), 2, dim});
    }
  }

  // Emits ops that compute valid indices into `dim`, as a vector or with the graph's shape.
  Ref computed_index(int64_t dim, bool is_vector) {
    const int64_t size = type_.shape[dim];
    const DType dtype = rng_.pick({DType::kI64, DType::kI64, DType::kI32, DType::kI8, DType::kU8});
    Ref index = is_vector && rng_.chance(0.6)
                    ? b_.apply("arange", {size, dtype})
                    : b_.new_input({{dtype, is_vector ? Shape{size} : type_.shape}});
    for (int count = rng_.pick({0, 1, 2, 2}); count > 0; --count) {
      const Value number = rng_.pick({2, 3, 5, 7, 100});
      const char* op = rng_.pick({"mul", "add", "sub", "rsub", "remainder", "fmod", "div_rounded"});
      index = {b_.emit(b_.draw(op_named(op), {index, number})).at(0)};
    }
    return b_.apply("to_index", {index, size, rng_.chance(0.4)});
  }

  Builder& b_;
  Rng& rng_;
  TensorType type_;
  std::vector<Ref> tensors_;
};

// Returns the latest result if it has a few dims, and otherwise a new input. Its last two dims are
// often equal, so that it can be combined with its own transpose.
Ref starting_tensor(Builder& b) {
  const Name latest = b.cursor();
  const bool fits = b.checker().find(latest) != nullptr && Ranks{2, 4}.has(b[latest].rank());
  if (fits && (b.profile().has(kFreezing) || b.rng().chance(0.4))) return {latest};
  Shape shape = b.shape({2, 4});
  const Shape square = with_size(shape, -2, shape.back());
  if (element_count(square) <= 2 * b.profile().usual_elements && b.rng().chance(0.6))
    shape = square;
  return b.new_input({{b.beside(b.profile().dtype), shape}});
}

}  // namespace

void add_graph_with_shared_operands(Builder& b) {
  using G = SameShapeGraph;
  static constexpr std::array kSteps{&G::add_input,
                                     &G::add_pointwise,
                                     &G::add_combination,
                                     &G::add_reductions,
                                     &G::add_write_between_reads,
                                     &G::add_indirect_access,
                                     &G::add_product,
                                     &G::add_other_op};
  // Each graph favours a few kinds of step, so that the same kind often occurs twice.
  std::vector<double> weights{0.7, 1, 2, 2.5, 2, 1.2, 0.7, 1.5};
  for (double& weight : weights) weight *= b.rng().pick({0.2, 1.0, 3.0});
  const int ops_before = b.ops_emitted();
  const int64_t ops = b.rng().between(4, b.profile().for_triton ? 9 : 14);
  SameShapeGraph graph(b, starting_tensor(b));
  for (int64_t steps = ops; steps > 0 && b.ops_emitted() < ops_before + ops; --steps)
    graph.grow(kSteps.at(b.rng().weighted(weights)));
  require(b.ops_emitted() > ops_before, "an op");
}

}  // namespace gradiff
