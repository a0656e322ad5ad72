// Declares the ops that slide over the last 1 to 3 dims: convolution, pooling, padding and
// interpolation.
#include <fmt/core.h>

#include <algorithm>

#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Trait;

struct Window {
  Shape kernel, stride, padding, dilation;

  int64_t span(int dim) const { return dilation[dim] * (kernel[dim] - 1) + 1; }
};

void require_sane(const Window& window) {
  for (size_t dim = 0; dim < window.kernel.size(); ++dim) {
    require(window.kernel[dim] > 0 && window.stride[dim] > 0 && window.dilation[dim] > 0 &&
                window.padding[dim] >= 0,
            "a positive kernel size, stride and dilation, and padding that is not negative");
  }
}

// Counts the positions that the window takes along each of the last dims of `shape`.
Shape positions(const Shape& shape, const Window& window, bool ceil_mode = false) {
  require_sane(window);
  Shape sizes = last(shape, static_cast<int>(window.kernel.size()));
  for (int dim = 0; dim < std::ssize(sizes); ++dim) {
    const int64_t stride = window.stride[dim];
    const int64_t slack = sizes[dim] + 2 * window.padding[dim] - window.span(dim);
    require(slack >= 0, "a kernel that fits the padded input");
    const int64_t count = (slack + (ceil_mode ? stride - 1 : 0)) / stride + 1;
    // With `ceil_mode`, PyTorch drops the last window if it would start beyond the end of the
    // input.
    const bool starts_outside =
        ceil_mode && (count - 1) * stride >= sizes[dim] + window.padding[dim];
    sizes[dim] = starts_outside ? count - 1 : count;
  }
  return sizes;
}

Shape small_kernel(Draw& d, int dims) {
  Shape kernel = last(d.x().shape, dims);
  const int64_t common = d.rng().pick({1, 2, 3, 3});
  for (int64_t& size : kernel)
    size = std::min(size, d.rng().chance(0.8) ? common : d.rng().between(1, 4));
  return kernel;
}

int64_t draw_groups(Draw& d) {
  const int64_t channels = d.x().size(1);
  if (d.rng().chance(0.7)) return 1;
  return channels % 2 == 0 && d.rng().chance(0.5) ? 2 : channels;
}

Window convolution_window(const Args& a, int dims) {
  require_input_dtype(a, {"weight", "bias"});
  require(a.tensor("weight").rank() == dims + 2, "a weight with as many dims as x");
  require(a.integer("groups") > 0, "a positive number of groups");
  return {last(a.tensor("weight").shape, dims), a.integers("stride", dims),
          a.integers("padding", dims), a.integers("dilation", dims)};
}

void declare_convolution(Table& t, int dims) {
  t.functional(fmt::format("conv{}d", dims))
      .input(kFloats, {dims + 2, dims + 2})
      .arg("weight", weights(
                         [=](Draw& d) {
                           const int64_t groups = draw_groups(d);
                           const int64_t outputs =
                               groups == 1 ? d.size() : groups * d.rng().between(1, 2);
                           return concat({outputs, d.x().size(1) / groups}, small_kernel(d, dims));
                         },
                         1))
      .option("bias", kNone,
              shaped([](Draw& d) { return Shape{d.args().tensor("weight").size(0)}; }))
      .option("stride", 1, integer_tuple(dims, 1, 3))
      .option("padding", 0, integer_tuple(dims, 0, 2))
      .option("dilation", 1, integer_tuple(dims, 1, 2))
      .option("groups", 1, integer([](Draw& d) {
                return d.x().size(1) / std::max<int64_t>(d.args().tensor("weight").size(1), 1);
              }))
      .autocast(kLower, kLower)
      .with(kStrided)
      .weighs(dims == 2 ? 6 : 1.5)
      .gives([=](const Args& a) {
        const Window window = convolution_window(a, dims);
        const Tensor& weight = a.tensor("weight");
        const int64_t groups = a.integer("groups");
        require(weight.size(1) * groups == a.x().size(1) && weight.size(0) % groups == 0,
                "a weight of shape [a multiple of groups, channels / groups, ...]");
        require_shape(a, "bias", {weight.size(0)});
        return TensorType{a.x().dtype,
                          concat({a.x().size(0), weight.size(0)}, positions(a.x().shape, window))};
      });
}

void declare_transposed_convolution(Table& t, int dims) {
  t.functional(fmt::format("conv_transpose{}d", dims))
      .input(kFloats, {dims + 2, dims + 2})
      .arg("weight", weights(
                         [=](Draw& d) {
                           const int64_t outputs = d.rng().between(1, 4);
                           return concat({d.x().size(1), outputs}, small_kernel(d, dims));
                         },
                         1))
      .option("bias", kNone,
              shaped([](Draw& d) { return Shape{d.args().tensor("weight").size(1)}; }))
      .option("stride", 1, integer_tuple(dims, 1, 2))
      .option("padding", 0, integer_tuple(dims, 0, 1))
      .option("output_padding", 0, integer_tuple(dims, 0, 1))
      .option("groups", 1, integer(draw_groups))
      .option("dilation", 1, integer_tuple(dims, 1, 2))
      .autocast(kLower, kLower)
      .with(kStrided)
      .weighs(dims == 3 ? 0.3 : 1)
      .gives([=](const Args& a) {
        const Window window = convolution_window(a, dims);
        require_sane(window);
        const Tensor& weight = a.tensor("weight");
        require(weight.size(0) == a.x().size(1) && weight.size(0) % a.integer("groups") == 0,
                "a weight of shape [channels, outputs / groups, ...]");
        Shape shape{a.x().size(0), weight.size(1) * a.integer("groups")};
        require_shape(a, "bias", {shape[1]});
        const Shape extra = a.integers("output_padding", dims);
        for (int dim = 0; dim < dims; ++dim) {
          require(extra[dim] >= 0 && extra[dim] < window.stride[dim],
                  "output_padding below the stride");
          shape.push_back((a.x().size(dim + 2) - 1) * window.stride[dim] - 2 * window.padding[dim] +
                          window.span(dim) + extra[dim]);
          require(shape.back() > 0, "padding that leaves a result");
        }
        return TensorType{a.x().dtype, shape};
      });
}

TensorType with_last(const Args& a, const Shape& sizes) {
  return {a.x().dtype, concat(without_last(a.x().shape, static_cast<int>(sizes.size())), sizes)};
}

TensorType pooled(const Args& a, int dims, const Shape& dilation) {
  const Shape kernel = a.integers("kernel_size", dims);
  const Window window{kernel, a.has("stride") ? a.integers("stride", dims) : kernel,
                      a.integers("padding", dims), dilation};
  for (int dim = 0; dim < dims; ++dim) {
    require(2 * window.padding[dim] <= kernel[dim], "padding of at most half the kernel");
    a.avoid(window.span(dim) > a.x().size(dim - dims), "a window that may see only padding");
  }
  return with_last(a, positions(a.x().shape, window, a.flag("ceil_mode")));
}

Op& pool(Table& t, const std::string& kind, int dims, DTypes dtypes) {
  return t.functional(fmt::format("{}_pool{}d", kind, dims))
      .input(dtypes, {dims + 1, dims + 2})
      .arg("kernel_size", integer_list([=](Draw& d) { return small_kernel(d, dims); }))
      .option("stride", kNone, integer_tuple(dims, 1, 3))
      .option("padding", 0, integer_tuple(dims, 0, 1))
      .flag("ceil_mode");
}

void declare_pooling(Table& t, int dims) {
  const Cast cpu = dims == 3 ? kFloat32 : kKeep;
  const double weight = dims == 2 ? 2 : 1;
  pool(t, "max", dims, kFloats)
      .option("dilation", 1, integer_tuple(dims, 1, 2))
      .autocast(cpu, kKeep)
      .weighs(weight)
      .gives([=](const Args& a) { return pooled(a, dims, a.integers("dilation", dims)); });
  Op& average = pool(t, "avg", dims, dims == 3 ? kWideFloats : kFloats)
                    .flag("count_include_pad", true)
                    .autocast(cpu, kKeep)
                    .weighs(weight)
                    .gives([=](const Args& a) { return pooled(a, dims, Shape(dims, 1)); });
  if (dims > 1) average.option("divisor_override", kNone, integers(1, 5));

  for (const char* kind : {"avg", "max"}) {
    t.functional(fmt::format("adaptive_{}_pool{}d", kind, dims))
        .input(kFloats, {dims + 1, dims + 2})
        .arg("output_size", integer_list([=](Draw& d) {
               Shape sizes = last(d.x().shape, dims);
               // Half of the time, each output size is drawn so that it divides the input's size,
               // because PyTorch has a separate code path for that case.
               const bool dividing = d.rng().chance(0.5);
               for (int64_t& size : sizes) {
                 size = dividing ? size / (size % 2 == 0 ? 2 : 1)
                                 : d.rng().between(1, std::min<int64_t>(size + 1, 6));
               }
               return sizes;
             }))
        .autocast(cpu, kKeep)
        .with(kStrided)
        .gives([=](const Args& a) { return with_last(a, a.integers("output_size", dims)); });
  }
}

TensorType padded(const Args& a, int64_t spare) {
  const Shape pad = a.integers("pad");
  const int dims = static_cast<int>(pad.size() / 2);
  require(pad.size() % 2 == 0 && dims <= a.x().rank(), "two amounts for each padded dim");
  Shape shape = a.x().shape;
  for (size_t i = 0; i < pad.size(); ++i) {
    const int dim = a.x().rank() - 1 - static_cast<int>(i / 2);
    require(spare < 0 || pad[i] + spare <= a.x().size(dim), "padding that the input can fill");
    shape[dim] += pad[i];
    require(shape[dim] > 0 || pad[i] >= 0, "negative padding that leaves a result");
  }
  return {a.x().dtype, shape};
}

Shape amounts(Draw& d, int64_t dims, int64_t least) {
  Shape pad(2 * dims);
  for (int64_t& amount : pad) amount = d.rng().between(least, 2);
  return pad;
}

void declare_padding(Table& t) {
  t.group("padding");
  t.functional("pad")
      .input(kCommonDTypes, {1})
      .arg("pad",
           integer_list([](Draw& d) { return amounts(d, d.rng().between(1, d.x().rank()), -1); }))
      .option("value", kNone, numbers({1, 0.5, 7}))
      .with(kSavesNothing)
      .weighs(3)
      .gives([](const Args& a) { return padded(a, -1); });
  // For each padding mode, the padding may be at most the input's size minus `spare`. A `spare` of
  // -1 means that the mode has no such limit.
  for (const auto& [mode, spare] : {std::pair{"reflect", 1}, {"replicate", -1}, {"circular", 0}}) {
    for (const int dims : {1, 2, 3}) {
      const bool widened = spare == -1 || (spare == 1 && dims < 3);
      t.add(fmt::format("{}_pad{}d", mode, dims),
            fmt::format("F.pad({{x}}, {{pad}}, \"{}\")", mode))
          .input(kFloats, {dims + 1, dims + 2})
          .arg("pad", integer_list([=](Draw& d) { return amounts(d, dims, 0); }))
          .autocast(widened ? kFloat32 : kKeep, kKeep)
          .weighs(0.4)
          .gives([dims, limit = spare](const Args& a) {
            a.integers("pad", 2 * dims);
            return padded(a, limit);
          });
    }
  }
}

void declare_resampling(Table& t) {
  t.group("resampling");
  const auto mode_fits = [](const Args& a) {
    const std::string& mode = a.word("mode");
    if (mode.starts_with("nearest")) return !a.flag("align_corners") && !a.flag("antialias");
    const int rank = mode == "linear" ? 3 : 4 + static_cast<int>(mode == "trilinear");
    return a.x().rank() == rank && (rank == 4 || !a.flag("antialias"));
  };
  t.functional("interpolate")
      .input(kFloats, {3, 5})
      .arg("size", integer_list([](Draw& d) {
             Shape sizes = last(d.x().shape, d.x().rank() - 2);
             for (int64_t& size : sizes)
               size = d.rng().chance(0.4) ? 2 * size : d.rng().between(1, size + 3);
             return sizes;
           }))
      .choice("mode", {"nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear"})
      .flag("align_corners")
      .flag("antialias")
      .autocast(kKeep, kFloat32)
      .with(kStrided)
      .weighs(5)
      .gives([=](const Args& a) {
        require(mode_fits(a), "a mode that suits the dims of x, align_corners and antialias");
        a.avoid(a.flag("antialias") && is_half(a.x().dtype), "antialiasing in half precision");
        return with_last(a, a.integers("size", a.x().rank() - 2));
      });
  t.add("grid_sample", "F.grid_sample({x}, {grid}, align_corners={align_corners}{...})")
      .input(kWideFloats, {4, 4})
      .arg("grid",
           shaped(
               [](Draw& d) {
                 return Shape{d.x().size(0), d.rng().between(1, 4), d.rng().between(1, 5), 2};
               },
               Range::kSignedUnit))
      .choice("mode", {"bilinear", "nearest", "bicubic"})
      .choice("padding_mode", {"zeros", "border", "reflection"})
      .flag("align_corners")
      .autocast(kFloat32, kWidest)
      .with(kOnceDifferentiable)
      .gives([](const Args& a) {
        const Tensor& grid = a.tensor("grid");
        require(grid.rank() == 4, "a grid with 4 dims");
        require_input_dtype(a, {"grid"});
        require_shape(a, "grid", {a.x().size(0), grid.size(1), grid.size(2), 2});
        return with_last(a, {grid.size(1), grid.size(2)});
      });
  t.add("im2col", "F.unfold")
      .input(kFloats, {4, 4})
      .arg("kernel_size", integer_list([](Draw& d) { return small_kernel(d, 2); }))
      .option("dilation", 1, integer_tuple(2, 1, 2))
      .option("padding", 0, integer_tuple(2, 0, 1))
      .option("stride", 1, integer_tuple(2, 1, 3))
      .gives([](const Args& a) {
        const Window window{a.integers("kernel_size", 2), a.integers("stride", 2),
                            a.integers("padding", 2), a.integers("dilation", 2)};
        const int64_t count = element_count(positions(a.x().shape, window));
        return TensorType{
            a.x().dtype,
            {a.x().size(0), element_count(concat(window.kernel, {a.x().size(1)})), count}};
      });
}

}  // namespace

void declare_windows(Table& t) {
  t.group("convolution");
  for (const int dims : {1, 2, 3}) {
    declare_convolution(t, dims);
    declare_transposed_convolution(t, dims);
  }
  t.group("pooling");
  for (const int dims : {1, 2, 3}) declare_pooling(t, dims);
  declare_padding(t);
  declare_resampling(t);
}

}  // namespace gradiff
