// `scaled_mm`, the product of two float8 matrices, and the generation of casts to and from float8.
#include "program/build/moves.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kFloat8Tensors{.name = "float8",
                                 .share = 0.03,
                                 .description = "casts to and from float8, and scaled products"};

// The largest finite float8_e4m3fn. Releases and devices differ in what a cast does beyond it.
constexpr double kLargestE4M3 = 448;

TensorType scaled_product(const Args& a) {
  const Tensor& other = a.tensor("other");
  require_dtype(a, "other", kFloat8s);
  require_shape(a, "other", {other.size(0), a.x().size(1)});
  for (const char* scale : {"scale_x", "scale_other"})
    require(a.tensor(scale).type() == TensorType{DType::kF32, {}}, "scales of type f32[]");
  // These are cuBLASLt's conditions, which a generated program meets on the CPU too.
  a.avoid(a.x().size(1) % 16 != 0 || other.size(0) % 16 != 0 || !a.x().contiguous ||
              !other.contiguous || other.dtype != DType::kF8E4M3,
          "a product that CUDA lacks");
  for (const char* param : {"x", "other", "scale_x", "scale_other"})
    a.avoid(a.tensor(param).requires_grad(), "a gradient of scaled_mm");
  return {a.dtype_or("dtype", DType::kF32), {a.x().size(0), other.size(0)}};
}

Ref to_float8(Builder& b, const Value& x, DType dtype) {
  const Value scaled = b.rng().chance(0.5) ? b.apply("mul", {x, b.rng().pick({16.0, 0.03})}) : x;
  return b.apply("to", {b.apply("clamp", {scaled, -kLargestE4M3, kLargestE4M3}), dtype});
}

void add_float8_cast(Builder& b) {
  Value x = b.pick({kFloats});
  const TensorType type = b.type_of(x);
  const DType dtype = b.rng().pick(kFloat8s.list());
  if (b.rng().chance(0.25)) {
    const Ref weight = b.new_input(
        {.type = {dtype, type.shape}, .range = Range::kSignedUnit, .differentiable = false});
    b.apply("mul", {x, b.apply("to", {weight, type.dtype})});
    return;
  }
  // Without a gradient, the float8 tensor may also be returned or viewed.
  if (b.rng().chance(0.4)) x = b.apply("detach", {x});
  Ref narrow = to_float8(b, x, dtype);
  if (type.rank() > 1 && b.rng().chance(0.3)) narrow = b.apply("mT", {narrow});
  if (b[narrow.name].requires_grad() || b.rng().chance(0.7))
    b.apply("to", {narrow, b.beside(type.dtype)});
}

void add_scaled_mm(Builder& b) {
  require(!b.profile().for_triton || b.checker().device() == Device::kCuda, "a real GPU");
  const int64_t inner = b.rng().pick({16, 32});
  const auto matrix = [&](int64_t rows, DType dtype) {
    return to_float8(
        b, b.new_input({.type = {DType::kF32, {rows, inner}}, .differentiable = false}), dtype);
  };
  const auto scale = [&] { return b.new_input({{DType::kF32, {}}, Range::kPositive, false}); };
  const int64_t rows = b.size();
  const Ref left = matrix(rows, b.rng().pick(kFloat8s.list()));
  b.apply("scaled_mm", {left, matrix(16, DType::kF8E4M3), scale(), scale(),
                        b.rng().pick({DType::kF32, DType::kBF16})});
}

}  // namespace

void declare_float8(Table& t) {
  t.group("float8_product");
  t.add("scaled_mm",
        "torch._scaled_mm({x}, {other}.t(), {scale_x}, {scale_other}, out_dtype={dtype})")
      .input(kFloat8s, {2, 2})
      .arg("other", {Kind::kTensor})
      .arg("scale_x", {Kind::kTensor})
      .arg("scale_other", {Kind::kTensor})
      .arg("dtype", dtypes(kFloats))
      .with(Trait::kNeverDrawn)
      .with(Trait::kNoForwardAD)
      .gives(scaled_product);
  t.generate(Slot::kInsteadOfOp, kFloat8Tensors, 0.3, add_float8_cast);
  t.generate(Slot::kInsteadOfOp, kFloat8Tensors, 0.08, add_scaled_mm);
}

}  // namespace gradiff
