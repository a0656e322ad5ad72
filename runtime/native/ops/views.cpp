// Native definitions of the view and shape ops. The native engines never write in place, so a copy
// can serve as a view.
#include <numeric>

#include "program/language/args.h"
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

Var slice(Var x, int dim, int start, int length, int step = 1) {
  Layout layout = contiguous(x->shape);
  layout.offset = start * layout.strides[dim];
  layout.sizes[dim] = length;
  if (length > 1) layout.strides[dim] *= step;
  return gather(x, layout);
}

// Returns 1 where `x` is -0, and 0 elsewhere.
Var negative_zeros(Var x) {
  using scalar::Compare;
  const Var is_zero = compare(x, Compare::kEqual, 0);
  return is_zero * compare(map<scalar::Reciprocal>(detach(x)), Compare::kLess, 0);
}

Var concatenate(const Arguments& a, bool stacks) {
  const DType dtype = floating(a.common_dtype({"tensors"}));
  const int dim = wrap_dim(a.integer("dim"), a.x().rank() + (stacks ? 1 : 0));
  const auto length_of = [&](Var part) { return stacks ? 1 : part.size(dim); };
  Dims shape = a.x()->shape;
  if (stacks) shape.insert(shape.begin() + dim, 1);
  shape[dim] = 0;
  for (const Var part : a.tensors("tensors")) shape[dim] += length_of(part);

  std::optional<Var> whole;
  std::optional<Var> signs;
  Layout place = contiguous(shape);
  for (const Var part : a.tensors("tensors")) {
    place.sizes[dim] = length_of(part);
    const auto add_to = [&](std::optional<Var>& total, Var values) {
      const Var placed = scatter(values, place, shape);
      total = total ? *total + placed : placed;
    };
    const Var converted = cast(part, dtype);
    add_to(whole, converted);
    add_to(signs, negative_zeros(converted));
    place.offset += length_of(part) * place.strides[dim];
  }
  // The parts were joined by adding each into a tensor of zeros, which turned every -0 into 0. This
  // restores the -0s, because dividing by one later must give -inf and not inf.
  return with_gradient_to(*whole, 1, masked_fill(detach(*whole), *signs, -0.0));
}

void define_reshapes(Definitions& d) {
  for (const char* name : {"view", "reshape"}) {
    d.add(name, [](const Arguments& a) {
      Dims shape = a.integers("shape");
      if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
        *open = 1;
        *open = count_of(a.x()->shape) / count_of(shape);
      }
      return reshape(a.x(), shape);
    });
  }
  d.add("flatten", [](const Arguments& a) {
    const int first = a.dim("start_dim");
    Dims shape = without(a.x()->shape,
                         axes_from(a.x(), first + 1) & ~axes_from(a.x(), a.dim("end_dim") + 1));
    shape[first] *= count_of(a.x()->shape) / count_of(shape);
    return with_shape(a.x(), shape);
  });
  d.add("unsqueeze", [](const Arguments& a) {
    Dims shape = a.x()->shape;
    shape.insert(shape.begin() + wrap_dim(a.integer("dim"), a.x().rank() + 1), 1);
    return reshape(a.x(), shape);
  });
  d.add("squeeze", [](const Arguments& a) {
    Axes ones = 0;
    for (int dim = 0; dim < a.x().rank(); ++dim) ones |= a.x().size(dim) == 1 ? axis_bit(dim) : 0;
    return reshape(a.x(), without(a.x()->shape, ones & a.axes()));
  });
}

void define_parts(Definitions& d) {
  d.add("slice", [](const Arguments& a) {
    const int size = a.x().size(a.dim());
    const auto bound = [&](std::string_view param, int otherwise) {
      const int given = a.has(param) ? a.integer(param) : otherwise;
      return std::clamp(given < 0 ? given + size : given, 0, size);
    };
    const int step = a.integer("step");
    const int start = bound("start", 0);
    return slice(a.x(), a.dim(), start, (bound("end", size) - start + step - 1) / step, step);
  });
  d.add("narrow", [](const Arguments& a) {
    return slice(a.x(), a.dim(), a.integer("start"), a.integer("length"));
  });
  d.add("select", [](const Arguments& a) {
    const int index = wrap_dim(a.integer("index"), a.x().size(a.dim()));
    return reshape(slice(a.x(), a.dim(), index, 1), without(a.x()->shape, axis_bit(a.dim())));
  });
  d.add("flip", [](const Arguments& a) {
    Layout layout = contiguous(a.x()->shape);
    for (const int given : a.integers("dims")) {
      const int dim = wrap_dim(given, layout.rank);
      layout.offset += (layout.sizes[dim] - 1) * layout.strides[dim];
      layout.strides[dim] *= -1;
    }
    return gather(a.x(), layout);
  });
}

}  // namespace

void define_views(Definitions& d) {
  define_reshapes(d);
  define_parts(d);
  for (const char* name : {"t", "mT"}) {
    d.add(name,
          [](const Arguments& a) { return transpose(a.x(), a.x().rank() - 2, a.x().rank() - 1); });
  }
  d.add("transpose",
        [](const Arguments& a) { return transpose(a.x(), a.dim("dim0"), a.dim("dim1")); });
  d.add("permute", [](const Arguments& a) { return permute(a.x(), a.integers("dims")); });
  d.add("expand", [](const Arguments& a) {
    return gather(a.x(), broadcasting(a.x()->shape, a.integers("shape")));
  });
  d.add("cat", [](const Arguments& a) { return concatenate(a, false); });
  d.add("stack", [](const Arguments& a) { return concatenate(a, true); });
}

}  // namespace gradiff::native
