// Native definitions of convolution, pooling and padding.
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using scalar::Compare;
using Pair = ConvolutionSpec::Pair;

// Returns a convolution's size, stride, padding or dilation as a (height, width) pair. A 1D
// convolution is run as a 2D one with a single row, and then `single_row` is used for the height.
Pair as_pair(const Dims& values, size_t dims, int single_row) {
  return {dims == 1 ? single_row : values[values.size() - 2], values.back()};
}

Var convolution(const Arguments& a) {
  const Var x = a.x();
  const Var weight = a.tensor("weight");
  const size_t dims = x.rank() - 2;
  ConvolutionSpec s{.batch = x.size(0),
                    .channels = x.size(1),
                    .outputs = weight.size(0),
                    .groups = a.integer("groups"),
                    .input = as_pair(x->shape, dims, 1),
                    .kernel = as_pair(weight->shape, dims, 1),
                    .stride = as_pair(a.integers("stride", dims), dims, 1),
                    .padding = as_pair(a.integers("padding", dims), dims, 0),
                    .dilation = as_pair(a.integers("dilation", dims), dims, 1)};
  Type type{x->dtype, {s.batch, s.outputs}};
  Dims by_channel{s.outputs};
  for (size_t i = 0; i < 2; ++i) {
    const int span = s.dilation[i] * (s.kernel[i] - 1) + 1;
    s.output[i] = (s.input[i] + 2 * s.padding[i] - span) / s.stride[i] + 1;
    if (i + dims < 2) continue;
    type.shape.push_back(s.output[i]);
    by_channel.push_back(1);
  }
  const Var result = a.tape().apply({Convolution{s}, type}, {x, weight});
  return a.has("bias") ? result + reshape(a.tensor("bias"), by_channel) : result;
}

// Pads `x` with `value`. `before` and `after` give an amount for each dim, and a negative one
// crops.
Var pad(Var x, const Dims& before, const Dims& after, double value) {
  Layout source = contiguous(x->shape);
  Dims shape = x->shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    source.offset -= std::min(before[dim], 0) * source.strides[dim];
    source.sizes[dim] += std::min(before[dim], 0) + std::min(after[dim], 0);
    shape[dim] += before[dim] + after[dim];
  }
  const Var kept = gather(x, source);
  count_of(shape);
  Layout place = contiguous(shape);
  place.sizes = source.sizes;
  for (int dim = 0; dim < x.rank(); ++dim)
    place.offset += std::max(before[dim], 0) * place.strides[dim];
  const Var placed = scatter(kept, place, shape);
  if (value == 0) return placed;
  const Var is_inside = scatter(ramp(*x.tape, *kept.impl().value, 1), place, shape);
  return masked_fill(placed, compare(is_inside, Compare::kEqual, 0), value);
}

// Describes the sliding windows of a pooling op over its operand's last `dims` dims.
class Pool {
 public:
  Pool(const Arguments& a, int dims, const Dims& dilation)
      : first_(a.x().rank() - dims),
        kernel_(a.integers("kernel_size", dims)),
        stride_(a.has("stride") ? a.integers("stride", dims) : kernel_),
        dilation_(dilation),
        padding_(first_, 0),
        overhang_(a.x().rank(), 0),
        result_(a.x()->shape) {
    const Dims padding = a.integers("padding", dims);
    padding_.insert(padding_.end(), padding.begin(), padding.end());
    for (int i = 0; i < dims; ++i) {
      const int size = a.x().size(first_ + i);
      const int slack = size + 2 * padding[i] - dilation[i] * (kernel_[i] - 1) - 1;
      int steps = slack / stride_[i];
      // With `ceil_mode` the last window may extend past the padding, but must not start in the
      // padding.
      const int next = (steps + 1) * stride_[i];
      if (a.flag("ceil_mode") && slack % stride_[i] != 0 && next < size + padding[i]) ++steps;
      overhang_[first_ + i] = std::max(0, steps * stride_[i] - slack);
      result_[first_ + i] = steps + 1;
    }
  }

  // Returns the elements of every pooling window over `x`. The result has the pooled shape plus a
  // last dim that runs through one window. Padding reads as `in_padding`, and positions beyond the
  // padding, which `ceil_mode` can add, read as `in_overhang`.
  Var windows(Var x, double in_padding, double in_overhang) const {
    const Var padded =
        pad(pad(x, padding_, padding_, in_padding), Dims(x.rank(), 0), overhang_, in_overhang);
    Layout layout = contiguous(padded->shape);
    for (int i = 0; i < std::ssize(kernel_); ++i, ++layout.rank) {
      layout.sizes[layout.rank] = kernel_[i];
      // Dilation has no effect on a window of size 1, so it is left out there. A huge dilation
      // could otherwise overflow the int that holds the stride.
      layout.strides[layout.rank] =
          layout.strides[first_ + i] * (kernel_[i] > 1 ? dilation_[i] : 1);
      layout.sizes[first_ + i] = result_[first_ + i];
      layout.strides[first_ + i] *= result_[first_ + i] > 1 ? stride_[i] : 1;
    }
    Dims shape = result_;
    shape.push_back(count_of(kernel_));
    return reshape(gather(padded, layout), shape);
  }

  Axes within() const { return axis_bit(static_cast<int>(result_.size())); }
  Var total(Var windows) const { return reshape(sum(windows, within()), result_); }

 private:
  int first_;
  Dims kernel_, stride_, dilation_, padding_, overhang_, result_;
};

// Computes max pooling over the last `dims` dims. As in PyTorch, if several elements of a window
// tie for the maximum, the first gets all the gradient.
Var max_pool(Var x, const Arguments& a, int dims) {
  const Pool pool(a, dims, a.integers("dilation", dims));
  const Var windows = pool.windows(x, -INFINITY, -INFINITY);
  const Var is_nan = compare(windows, Compare::kUnordered, 0);
  // Marks the positions of each window that are not padding. Padding is filled with -inf, so it
  // would otherwise tie with a real element of -inf and take that element's gradient.
  const Var is_inside = pool.windows(ramp(a.tape(), *x.impl().value, 1), 0, 0);
  const Var is_largest =
      compare(windows, Compare::kEqual, amax(detach(windows), pool.within())) * is_inside;
  const Var position = ramp(a.tape(), *windows.impl().value, 1, 1);
  // If a window has several NaNs, PyTorch gives the gradient to the last one.
  const Var claim = is_largest * (position * -1 + (windows.size(-1) + 1)) + is_nan * position;
  return pool.total(
      masked_fill(windows, compare(claim, Compare::kLess, amax(claim, pool.within())), 0));
}

Var average_pool(Var x, const Arguments& a, int dims) {
  const Pool pool(a, dims, Dims(dims, 1));
  const Var total = pool.total(pool.windows(x, 0, 0));
  if (dims > 1 && a.has("divisor_override")) return total / a.number("divisor_override");
  const Var ones = ramp(a.tape(), *x.impl().value, 1);
  return total / pool.total(pool.windows(ones, a.flag("count_include_pad") ? 1 : 0, 0));
}

}  // namespace

void define_windows(Definitions& d) {
  for (const int dims : {1, 2}) {
    const std::string suffix = std::to_string(dims) + "d";
    d.add("conv" + suffix, convolution);
    d.add_fused("max_pool" + suffix,
                [=](Var x, const Arguments& a) { return max_pool(x, a, dims); });
    d.add_fused("avg_pool" + suffix,
                [=](Var x, const Arguments& a) { return average_pool(x, a, dims); });
  }
  d.add("pad", [](const Arguments& a) {
    floating(a.x()->dtype);
    const Dims amounts = a.integers("pad");
    Dims before(a.x().rank(), 0);
    Dims after = before;
    for (size_t i = 0; i < amounts.size(); ++i)
      (i % 2 == 0 ? before : after).rbegin()[i / 2] = amounts[i];
    return pad(a.x(), before, after, a.has("value") ? a.number("value") : 0);
  });
}

}  // namespace gradiff::native
