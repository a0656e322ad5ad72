// `y = flex_attention(query, key, value, score_mod=f, mask_mod=g)`: attention whose scores and mask
// come from two of the program's functions.
#include <fmt/core.h>

#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/compilation.h"
#include "program/language/table.h"
#include "program/python/writer.h"

namespace gradiff {
namespace {

constexpr Feature kFlexAttention{
    .name = "flex_attention",
    .share = 0.02,
    .description = "flex_attention with generated score and mask functions",
    .is_costly = true};

// The parameters of a mask function: the indices of the batch, head, query and key. A score
// function gets the score before them.
std::vector<Tensor> flex_parameters(bool with_score) {
  std::vector<Tensor> params(with_score ? 5 : 4);
  for (Tensor& param : params) param.dtype = DType::kI32;
  if (with_score) params[0].dtype = DType::kF32;
  return params;
}

Context flex_context(const Checker& checker) {
  Context context = pure_context(checker);
  context.grad = false;
  return context;
}

void run_flex_attention(Checker& checker, const Statement& flex, const Args& args) {
  const Tensor &query = args.tensor("query"), &key = args.tensor("key"),
               &value = args.tensor("value");
  require(is_float(query.dtype) && query.rank() == 4, "a floating query with 4 dims");
  require_input_dtype(args, {"key", "value"});
  require(key.size(1) > 0 && query.size(1) % key.size(1) == 0 &&
              (args.flag("enable_gqa") || query.size(1) == key.size(1)),
          "as many heads in query as in key, or a multiple with enable_gqa");
  require_shape(args, "key", {query.size(0), key.size(1), key.size(2), query.size(3)});
  require_shape(args, "value", with_size(key.shape, -1, value.size(-1)));
  // Releases differ in what autocast does to the op.
  checker.avoid(checker.context().autocast_on, "flex_attention under autocast");
  checker.avoid(query.numel() == 0 || key.numel() == 0 || query.dtype == DType::kF64,
                "empty or float64 operands");
  if (args.has("score_mod")) {
    const Tensor score =
        invoke_for_one(checker, flex["score_mod"], flex_parameters(true), flex_context(checker));
    require(is_float(score.dtype) && score.rank() == 0,
            "a score_mod that returns a floating scalar");
  }
  if (args.has("mask_mod")) {
    const Tensor mask =
        invoke_for_one(checker, flex["mask_mod"], flex_parameters(false), flex_context(checker));
    require(mask.type() == TensorType{DType::kBool, {}}, "a mask_mod that returns one bool");
  }
  GradGraph::Node node{.context = checker.context(), .once_differentiable = true};
  Bindings operands;
  for (const Tensor* operand : {&query, &key, &value}) {
    checker.avoid(operand->requires_grad() && checker.device() == Device::kCpu,
                  "a gradient of flex_attention, which the CPU lacks");
    checker.facts().graph.save(node, *operand);
    operands.emplace_back(checker.add(*operand));
  }
  Tensor result = checker.fresh({query.dtype, with_size(query.shape, -1, value.size(-1))});
  result.contiguous = false;
  checker.define_results(flex,
                         attach_node(checker, operands, {checker.add(result)}, std::move(node)));
}

void lift_flex_attention(PythonWriter& out, const Statement& flex) {
  out.add_import("import torch.nn.attention.flex_attention as _flex");
  const Spelling s = out.spell(flex);
  const std::string mask =
      flex["mask_mod"].is_none()
          ? ""
          : s.fill(
                ", block_mask=_flex.create_block_mask({mask_mod}, None, None, {query}.size(2), "
                "{key}.size(2), {device})");
  out.assign(flex, s.fill("_flex.flex_attention({query}, {key}, {value}") + mask +
                       s.keywords({"score_mod", "scale", "enable_gqa"}) + ")");
}

// Defines a score function like those in use: a bias by distance or by head, or a soft cap.
Ref define_score_mod(Builder& b) {
  return define_function_of(b, flex_parameters(true), flex_context(b.checker()),
                            [&](const auto& params) {
                              Ref score{params[0]};
                              if (b.rng().chance(0.7)) {
                                Ref bias = b.apply("sub", {Ref{params[3]}, Ref{params[4]}});
                                if (b.rng().chance(0.5))
                                  bias = b.apply("mul", {bias, Ref{params[b.rng().pick({1, 2})]}});
                                score = b.apply("add", {score, b.apply("mul", {bias, 0.125})});
                              }
                              const char* cap = b.rng().pick({"tanh", "relu", "sin", "abs", "neg"});
                              if (score.name == params[0] || b.rng().chance(0.5))
                                score = b.apply(cap, {score});
                              return std::vector{score.name};
                            });
}

// Defines a mask function that is causal, a sliding window or strided. Some mask whole rows.
Ref define_mask_mod(Builder& b) {
  return define_function_of(
      b, flex_parameters(false), flex_context(b.checker()), [&](const auto& params) {
        Ref distance = b.apply("sub", {Ref{params[2]}, Ref{params[3]}});
        if (b.rng().chance(0.3)) distance = b.apply("abs", {distance});
        if (b.rng().chance(0.2)) distance = b.apply("remainder", {distance, 3});
        const char* comparison = b.rng().pick({"ge", "ge", "gt", "le"});
        return std::vector{b.apply(comparison, {distance, b.rng().pick({0, 0, 1, 8})}).name};
      });
}

void add_flex_attention(Builder& b) {
  const bool is_cpu = b.checker().device() == Device::kCpu;
  require(!(is_cpu && b.profile().for_triton), "kernels that Triton's interpreter can run");
  Rng& rng = b.rng();
  const DType dtype = is_half(b.profile().dtype) ? b.profile().dtype : DType::kF32;
  const int64_t batch = rng.between(1, 2), heads = rng.between(1, 2), groups = rng.pick({1, 1, 2});
  // The lengths lie around the mask's block size of 128. A GPU needs at least 16 features.
  const int64_t queries = rng.pick({1, 5, 16, 33, 130});
  const int64_t keys = rng.chance(0.5) ? queries : rng.pick({3, 16, 128, 131});
  const int64_t width = rng.pick({16, 16, 32});
  const auto operand = [&](int64_t head_count, int64_t length) {
    b.cursor() = b.new_input({.type = {dtype, {batch, head_count, length, width}},
                              .differentiable = !is_cpu})
                     .name;
    return rng.chance(0.3) ? b.apply("mul", {Ref{b.cursor()}, 0.5}) : Ref{b.cursor()};
  };
  Statement flex =
      make("flex_attention",
           {operand(heads * groups, queries), operand(heads, keys), operand(heads, keys)},
           {{"enable_gqa", groups > 1}});
  if (rng.chance(0.7)) flex["score_mod"] = define_score_mod(b);
  if (rng.chance(0.5)) flex["mask_mod"] = define_mask_mod(b);
  if (rng.chance(0.3)) flex["scale"] = rng.pick({1.0, 0.1});
  b.emit(std::move(flex));
}

}  // namespace

void declare_flex_attention(Table& t) {
  t.group("action", Form::kAction);
  t.add("flex_attention")
      .arg("query", {Kind::kTensor})
      .arg("key", {Kind::kTensor})
      .arg("value", {Kind::kTensor})
      .option("score_mod", kNone, {Kind::kName})
      .option("mask_mod", kNone, {Kind::kName})
      .option("scale", kNone, {Kind::kNumber})
      .flag("enable_gqa")
      .does(run_flex_attention)
      .with(Trait::kComputes)
      .has_one_result()
      .lifted(lift_flex_attention)
      .compiles([](const Statement&, Compilation& summary) { summary.graphs += 2; });
  t.generate(Slot::kInsteadOfOp, kFlexAttention, 0.2, add_flex_attention);
}

}  // namespace gradiff
