// Declares the ops that make a new tensor inside a program, with constant or random values.
#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Trait;

Domain any_shape() {
  return integer_list([](Draw& d) { return d.shape({0, 3}); });
}

Op& made(Table& t, const std::string& name, const std::string& arguments) {
  return t.add(name, "torch." + name + "(" + arguments + ", dtype={dtype}, device={device})");
}

TensorType as_declared(const Args& a) {
  require(a["shape"].value.is<Value::List>(), "a list for the shape");
  return {a.dtype_or("dtype", DType::kF32), a.integers("shape")};
}

void declare_constants(Table& t) {
  t.group("creation");
  const Domain fills = numbers({0, 1, 2, 3});
  const Domain length = integer([](Draw& d) { return d.size(); });
  for (const std::string name : {"zeros", "ones"}) {
    made(t, name, "{shape}")
        .arg("shape", any_shape())
        .arg("dtype", dtypes(kCommonDTypes))
        .gives(as_declared);
    t.torch(name + "_like")
        .input(kCommonDTypes)
        .option("dtype", kNone, dtypes(kCommonDTypes))
        .with(kNoGrad)
        .with(kTakesEmpty)
        .gives(converted);
  }
  made(t, "full", "{shape}, {value}")
      .arg("shape", any_shape())
      .arg("value", fills)
      .arg("dtype", dtypes(kCommonDTypes))
      .gives(as_declared);
  t.torch("full_like")
      .input(kCommonDTypes)
      .arg("value", fills)
      .option("dtype", kNone, dtypes(kCommonDTypes))
      .with(kNoGrad)
      .gives(converted);
  made(t, "arange", "{end}")
      .arg("end", length)
      .arg("dtype", dtypes(kNumbers))
      .gives([](const Args& a) {
        const DType dtype = a.dtype_or("dtype", DType::kI64);
        a.avoid(byte_size(dtype) < 4 && a.integer("end") > 127,
                "a range that the dtype cannot count");
        return TensorType{dtype, {a.integer("end")}};
      });
  made(t, "linspace", "{start}, {end}, {steps}")
      .arg("start", numbers({0, -1, 0.1}))
      .arg("end", numbers({1, 3, -2.5}))
      .arg("steps", length)
      .arg("dtype", dtypes(kFloats))
      .gives([](const Args& a) {
        return TensorType{a.dtype_or("dtype", DType::kF32), {a.integer("steps")}};
      });
  made(t, "eye", "{n}, {m}")
      .arg("n", length)
      .arg("m", length)
      .arg("dtype", dtypes(kCommonDTypes))
      .gives([](const Args& a) {
        return TensorType{a.dtype_or("dtype", DType::kF32), {a.integer("n"), a.integer("m")}};
      });
}

// A program with random ops is seeded, and Inductor is told to draw the same numbers as eager.
void declare_random(Table& t) {
  t.group("random");
  const auto dropout = [&](const std::string& name, Ranks ranks) -> Op& {
    return t.functional(name)
        .input(kFloats, ranks)
        .arg("p", numbers({0.1, 0.5, 0.5, 0.0}))
        .flag("training", true)
        .with(kRandom)
        .with(kMaybeView)
        .gives([](const Args& a) {
          // Generated programs apply dropout in training mode only to contiguous tensors. Strides
          // decide which element gets which random number, and compiled code may change them.
          a.avoid(!a.x().contiguous && a.flag("training") && a.number("p") > 0,
                  "random numbers in an unknown order");
          return a.x().type();
        });
  };
  dropout("dropout", {}).weighs(6);
  dropout("dropout2d", {4, 4});
  for (const char* name : {"rand", "randn"}) {
    made(t, name, "{shape}")
        .arg("shape", any_shape())
        .arg("dtype", dtypes(kFloats))
        .with(kRandom)
        .weighs(0.5)
        .gives(as_declared);
  }
  t.add("normal", "torch.normal({x}, {std}.abs().nan_to_num())")
      .input(kFloats)
      .arg("std", promoting())
      .with(kRandom)
      .with(kZeroGradient)
      .weighs(0.5)
      .gives([](const Args& a) {
        require_dtype(a, "std", kFloats);
        a.avoid(!a.x().contiguous, "random numbers in an unknown order");
        return TensorType{a.x().dtype, broadcast_shape(a, {"x", "std"})};
      });
}

}  // namespace

void declare_creation(Table& t) {
  declare_constants(t);
  declare_random(t);
}

}  // namespace gradiff
