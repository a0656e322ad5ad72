// Declares the normalisation layers and the softmax ops.
#include <algorithm>

#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Trait;

Domain epsilons() { return numbers({1e-3, 1e-6, 0.1}); }

Domain trailing_shape() {
  return integer_list([](Draw& d) { return last(d.x().shape, d.rng().chance(0.8) ? 1 : 2); });
}

Domain normalized_like() {
  return shaped([](Draw& d) { return d.args().integers("normalized_shape"); });
}

// Checks the shapes and dtypes of a norm's parameters. A half-precision input may have float32
// parameters, as it does under autocast.
void require_parameters(const Args& a, Params params, const Shape& shape) {
  std::optional<DType> common;
  for (const std::string_view param : params) {
    if (!a.has(param)) continue;
    require_shape(a, param, shape);
    require_dtype(a, param, {a.x().dtype, is_half(a.x().dtype) ? DType::kF32 : a.x().dtype});
    require_dtype(a, param, {common.value_or(a.tensor(param).dtype)});
    common = a.tensor(param).dtype;
    a.avoid(a.device() == Device::kCuda && common != a.x().dtype, "mixed dtypes on CUDA");
  }
}

TensorType over_trailing(const Args& a, Params params) {
  const Shape shape = a.integers("normalized_shape");
  require(!shape.empty() && last(a.x().shape, static_cast<int>(shape.size())) == shape,
          "normalized_shape to be the last sizes of x");
  require_parameters(a, params, shape);
  a.avoid(element_count(shape) == 1, "normalising a single element");
  return a.x().type();
}

Domain statistic() {
  return {Kind::kTensor, [](Draw& d) {
            return d.supply({.type = {d.x().dtype, channel_shape(d)},
                             .range = Range::kPositive,
                             .differentiable = false,
                             .exclusive = true});
          }};
}

int64_t operands_in(StorageId storage, const Args& a) {
  return std::ranges::count_if(a.all(), [&](const Args::Argument& each) {
    return !each.tensors.empty() && each.tensors[0].storage == storage;
  });
}

void declare_channel_norms(Table& t) {
  t.add("batch_norm", "F.batch_norm({x}, {running_mean}, {running_var}{...})")
      .input(kFloats, {2, 5})
      .option("running_mean", kNone, statistic())
      .option("running_var", kNone, statistic())
      .option("weight", kNone, shaped(channel_shape))
      .option("bias", kNone, shaped(channel_shape))
      .flag("training")
      .option("momentum", 0.1, numbers({0.0, 0.5, 1.0}))
      .option("eps", 1e-5, epsilons())
      .weighs(3)
      .gives([](const Args& a) {
        require_parameters(a, {"running_mean", "running_var", "weight", "bias"}, {a.x().size(1)});
        require(a.has("running_mean") == a.has("running_var"),
                "both running statistics or neither");
        require(a.flag("training") ? a.x().numel() > a.x().size(1) : a.has("running_mean"),
                "running statistics, or training with more than one value a channel");
        for (const char* statistic : {"running_mean", "running_var"}) {
          a.avoid(a.has(statistic) &&
                      (a.tensor(statistic).requires_grad() || !a.tensor(statistic).contiguous),
                  "statistics that are no plain buffers");
          a.avoid(a.has(statistic) && operands_in(a.tensor(statistic).storage, a) > 1,
                  "statistics that share memory with another operand");
        }
        return a.x().type();
      });
  t.functional("instance_norm")
      .input(kFloats, {3, 5})
      .option("weight", kNone, shaped(channel_shape))
      .option("bias", kNone, shaped(channel_shape))
      .option("eps", 1e-5, epsilons())
      .gives([](const Args& a) {
        require_parameters(a, {"weight", "bias"}, {a.x().size(1)});
        require(element_count(last(a.x().shape, a.x().rank() - 2)) > 1,
                "more than one value a channel");
        return a.x().type();
      });
  t.functional("group_norm")
      .input(kFloats, {2, 5})
      .arg("num_groups", integer([](Draw& d) {
             return d.rng().pick<int64_t>({1, 2, d.x().size(1)});
           }))
      .option("weight", kNone, shaped(channel_shape))
      .option("bias", kNone, shaped(channel_shape))
      .option("eps", 1e-5, epsilons())
      .autocast(kKeep, kFloat32)
      .weighs(1.5)
      .gives([](const Args& a) {
        const int64_t groups = a.integer("num_groups");
        require(groups > 0 && a.x().size(1) % groups == 0, "num_groups to divide the channels");
        require_parameters(a, {"weight", "bias"}, {a.x().size(1)});
        a.avoid(a.x().numel() == a.x().size(0) * groups, "normalising a single element");
        a.avoid(a.has("bias") && !a.has("weight"),
                "a bias without a weight, which eager mishandles");
        return a.x().type();
      });
  t.functional("local_response_norm")
      .input(kWideFloats, {3, 3})
      .arg("size", integers(1, 4))
      .option("alpha", 1e-4, numbers({0.5}))
      .option("beta", 0.75, numbers({0.5, 1.0}))
      .weighs(0.3);
}

}  // namespace

void declare_norms(Table& t) {
  t.group("norm");
  t.functional("layer_norm")
      .input(kFloats, {1})
      .arg("normalized_shape", trailing_shape())
      .option("weight", kNone, normalized_like())
      .option("bias", kNone, normalized_like())
      .option("eps", 1e-5, epsilons())
      .autocast(kKeep, kFloat32)
      .weighs(4)
      .gives([](const Args& a) {
        return over_trailing(a, {"weight", "bias"});
      });
  t.functional("rms_norm")
      .input(kFloats, {1})
      .arg("normalized_shape", trailing_shape())
      .option("weight", kNone, normalized_like())
      .option("eps", kNone, epsilons())
      .autocast(kKeep, kFloat32)
      .weighs(2)
      .gives([](const Args& a) { return over_trailing(a, {"weight"}); });
  declare_channel_norms(t);
  t.functional("normalize")
      .input(kFloats, {1})
      .arg("p", numbers({2.0, 2.0, 1.0, 3.0}))
      .arg("dim", axis())
      .option("eps", 1e-12, epsilons())
      .autocast(kKeep, kFloat32)
      .gives(along_dim);

  t.group("softmaxes");
  for (const std::string name : {"softmax", "log_softmax", "softmin"}) {
    t.functional(name)
        .input(kFloats)
        .arg("dim", axis())
        .option("dtype", kNone, dtypes(kFloats))
        .autocast(kKeep, kFloat32)
        .weighs(name == "softmin" ? 0.3 : 2)
        .gives([](const Args& a) {
          a.avoid(a.x().size(a.dim()) == 1, "a softmax over one element");
          return converted(a);
        });
  }
}

}  // namespace gradiff
