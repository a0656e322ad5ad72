// Declares the ops that copy elements to new places, such as `cat`, `flip` and `slice_scatter`.
#include <algorithm>
#include <cstdlib>

#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Trait;

// Draws the list of two or three tensors that an op such as `cat` takes. One tensor is chosen
// freely, and `other` draws the shape of each further one from that tensor's shape.
Domain tensor_list(const std::function<Shape(Draw&, const Shape&)>& other) {
  return {Kind::kTensors, [=](Draw& d) {
            Value::List list{d.pick({kCommonDTypes, {1, 4}})};
            const TensorType first = d.type_of(list[0]);
            for (int64_t more = d.rng().between(1, 2); more > 0; --more) {
              const DType dtype = d.beside(first.dtype);
              list.push_back(d.supply({{dtype, other(d, first.shape)}}));
            }
            d.rng().shuffle(list);
            return Value(list);
          }};
}

DType common_dtype(const Args& a) {
  require(a.is_tensor("tensors"), "at least one tensor");
  return result_type(a, {"tensors"});
}

void declare_joins(Table& t) {
  t.torch("cat")
      .arg("tensors", tensor_list([](Draw& d, const Shape& shape) {
             if (d.rng().chance(0.5)) return shape;
             const int dim = d.rng().pick({0, -1});
             return with_size(shape, dim, d.size());
           }))
      .option("dim", 0, axis())
      .autocast(kWidest, kKeep)
      .with(kSavesNothing)
      .with(kTakesEmpty)
      .weighs(6)
      .gives([](const Args& a) {
        const DType dtype = common_dtype(a);
        require(a.x().rank() > 0, "tensors with at least 1 dim");
        Shape shape = with_size(a.x().shape, a.dim(), 0);
        const Shape rest = shape;
        for (const Tensor& tensor : a.tensors("tensors")) {
          require(tensor.rank() == a.x().rank() && with_size(tensor.shape, a.dim(), 0) == rest,
                  "shapes that differ only along dim");
          shape[a.dim()] += tensor.size(a.dim());
        }
        return TensorType{dtype, shape};
      });
  t.torch("stack")
      .arg("tensors", tensor_list([](Draw&, const Shape& shape) { return shape; }))
      .option("dim", 0, integer([](Draw& d) { return d.axis(d.x().rank() + 1); }))
      .autocast(kWidest, kKeep)
      .with(kSavesNothing)
      .weighs(2)
      .gives([](const Args& a) {
        const DType dtype = common_dtype(a);
        Shape shape = a.x().shape;
        for (const Tensor& tensor : a.tensors("tensors"))
          require(tensor.shape == shape, "equal shapes");
        shape.insert(shape.begin() + wrap_dim(a.integer("dim"), a.x().rank() + 1),
                     std::ssize(a.tensors("tensors")));
        return TensorType{dtype, shape};
      });
}

void declare_repeats(Table& t) {
  t.method("repeat")
      .input(kCommonOrComplex, {1, 4})
      .arg("repeats", integer_list([](Draw& d) {
             Shape repeats(d.x().rank() + d.rng().pick({0, 0, 1}));
             for (int64_t& count : repeats) count = d.rng().pick({1, 1, 2, 3});
             return repeats;
           }))
      .gives([](const Args& a) {
        Shape shape = a.integers("repeats");
        require(std::ssize(shape) >= a.x().rank(), "a count for each dim of x");
        for (int back = 1; back <= a.x().rank(); ++back)
          shape[shape.size() - back] *= a.x().size(-back);
        return TensorType{a.x().dtype, shape};
      });
  t.torch("repeat_interleave")
      .input(kCommonOrComplex, {1})
      .arg("repeats", integers(1, 3))
      .arg("dim", axis())
      .gives([](const Args& a) {
        return TensorType{a.x().dtype, with_size(a.x().shape, a.dim(),
                                                 a.x().size(a.dim()) * a.integer("repeats"))};
      });
}

void declare_shuffles(Table& t) {
  t.torch("flip")
      .input(kCommonOrComplex, {1})
      .arg("dims", integer_list([](Draw& d) { return Shape{d.axis(d.x().rank())}; }))
      .gives([](const Args& a) {
        require(a["dims"].value.is<Value::List>(), "a list of dims");
        a.dims("dims");
        return a.x().type();
      });
  t.torch("roll")
      .input(kCommonOrComplex, {1})
      .arg("shifts", integers(-5, 5))
      .option("dims", kNone, axis())
      .gives([](const Args& a) {
        a.dims("dims");
        return a.x().type();
      });
  for (const char* name : {"tril", "triu"}) {
    t.torch(name).input(kCommonOrComplex, {2}).option("diagonal", 0, integers(-1, 2));
  }
  t.torch("diag_embed")
      .input(kCommonOrComplex, {1, 3})
      .option("offset", 0, integers(-2, 2))
      .weighs(0.5)
      .gives([](const Args& a) {
        const int64_t side = a.x().size(-1) + std::abs(a.integer("offset"));
        return TensorType{a.x().dtype, concat(without_last(a.x().shape, 1), {side, side})};
      });
  t.functional("pixel_shuffle")
      .input(kFloats, {3, 4})
      .arg("upscale_factor", integers(1, 2))
      .weighs(0.5)
      .gives([](const Args& a) {
        const int64_t factor = a.integer("upscale_factor");
        require(factor > 0 && a.x().size(-3) % (factor * factor) == 0,
                "the factor's square to divide the channels");
        return TensorType{a.x().dtype, concat(without_last(a.x().shape, 3),
                                              {a.x().size(-3) / (factor * factor),
                                               a.x().size(-2) * factor, a.x().size(-1) * factor})};
      });
  t.functional("pixel_unshuffle")
      .input(kFloats, {3, 4})
      .arg("downscale_factor", integers(1, 2))
      .weighs(0.5)
      .gives([](const Args& a) {
        const int64_t factor = a.integer("downscale_factor");
        require(factor > 0 && a.x().size(-2) % factor == 0 && a.x().size(-1) % factor == 0,
                "the factor to divide height and width");
        return TensorType{a.x().dtype, concat(without_last(a.x().shape, 3),
                                              {element_count({a.x().size(-3), factor, factor}),
                                               a.x().size(-2) / factor, a.x().size(-1) / factor})};
      });
}

// Completes an op such as `slice_scatter`, which returns `x` with one region replaced by the tensor
// `src`. `part` computes that region's shape from the op's arguments.
void patching(Op& op, Shape (*part)(const Args&)) {
  op.arg("src", shaped([=](Draw& d) { return part(d.args()); }))
      .with(kSavesNothing)
      .gives([=](const Args& a) {
        require_shape(a, "src", part(a));
        require_input_dtype(a, {"src"});
        a.avoid(a.x().overlapping, "a patch on overlapping elements");
        return a.x().type();
      });
}

void declare_patches(Table& t) {
  patching(slicing(t.add("slice_scatter",
                         "torch.slice_scatter({x}, {src}, {dim}, {start}, {end}, {step})")
                       .input(kCommonDTypes, {1})),
           sliced_shape);
  patching(t.add("select_scatter", "torch.select_scatter({x}, {src}, {dim}, {index})")
               .input(kCommonDTypes, {1})
               .arg("dim", axis())
               .arg("index", position()),
           selected_shape);
  patching(along_diagonal(t.add("diagonal_scatter",
                                "torch.diagonal_scatter({x}, {src}, {offset}, {dim1}, {dim2})")
                              .input(kCommonDTypes, {2})),
           diagonal_shape);
}

}  // namespace

void declare_arrangements(Table& t) {
  t.group("arrangement");
  declare_joins(t);
  declare_repeats(t);
  declare_shuffles(t);
  declare_patches(t);
}

}  // namespace gradiff
