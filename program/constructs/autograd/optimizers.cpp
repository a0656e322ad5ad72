// The rest of a training step: `optimizer` and `optimizer_step`, and `grad_scaler` and
// `scale_loss`, which are PyTorch's `GradScaler`.
#include <fmt/core.h>

#include <algorithm>

#include "program/build/functions.h"
#include "program/check/callees.h"
#include "program/constructs/autograd/backward.h"
#include "program/language/table.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Feature kOptimizer{
    .name = "optimizer",
    .share = 0.025,
    .description = "a compiled optimizer step, with or without foreach ops",
    .is_costly = true,
    .needs_dynamo = true};

constexpr Feature kGradScaler{.name = "grad_scaler",
                              .share = 0.02,
                              .description = "a training step with GradScaler",
                              .is_costly = true,
                              .needs_dynamo = true};

bool takes_momentum(const std::string& algorithm) {
  return algorithm == "SGD" || algorithm == "RMSprop";
}
bool takes_amsgrad(const std::string& algorithm) {
  return algorithm == "Adam" || algorithm == "AdamW";
}

void create_optimizer(Checker& checker, const Statement& statement, const Args& args) {
  const std::string& algorithm = args.word("algorithm");
  require(args.is_tensor("params"), "at least one parameter");
  require(!args.has("momentum") || takes_momentum(algorithm), "SGD or RMSprop with momentum");
  require(!args.flag("amsgrad") || takes_amsgrad(algorithm), "Adam or AdamW with amsgrad");
  checker.avoid(checker.in_function(), "an optimizer that a function makes");
  const std::vector<Tensor>& params = args.tensors("params");
  for (const Tensor& param : params) {
    checker.avoid(!param.leaf || !is_float(param.dtype) || param.overlapping ||
                      std::ranges::count(params, param.storage, &Tensor::storage) > 1,
                  "a parameter that is not a floating leaf with memory of its own");
  }
  checker.define_object(statement, algorithm,
                        map_to_vector(statement["params"].items(), [&](const Value& param) {
                          return checker.binding(param.name());
                        }));
}

void run_optimizer_step(Checker& checker, const Statement& step, const Args& args) {
  const Object& optimizer = checker.object(step["optimizer"].name(), op_named("optimizer"));
  const Context& context = checker.context();
  // Dynamo always breaks the graph in an optimizer's step.
  checker.avoid(context.in_callback || context.fullgraph || context.inference, "a step here");
  if (args.has("scaler")) {
    const Object& scaler = checker.object(step["scaler"].name(), op_named("grad_scaler"));
    checker.avoid(scaler.items.empty(), "a step before any loss was scaled");
  }
  for (const Binding& binding : optimizer.items) {
    Tensor& param = checker.facts()[std::get<TensorId>(binding)];
    checker.avoid(!param.has_grad, "a parameter without a gradient");
    checker.avoid(args.has("scaler") && is_half(param.dtype),
                  "unscaling a half-precision gradient");
    checker.facts().graph.write(param.storage);
    param.tie_free = false;
  }
}

void run_scale_loss(Checker& checker, const Statement& statement, const Args& args) {
  const Tensor& loss = args.tensor("x");
  require(kWideFloats.has(loss.dtype), "an f32 or f64 loss");
  checker.avoid(checker.context().in_callback || checker.context().inference,
                "scaling a loss here");
  const Bindings losses{checker.binding(statement["x"].name())};
  checker.object(statement["scaler"].name(), op_named("grad_scaler")).items = losses;
  const Bindings scaled{checker.add(checker.fresh(loss.type()))};
  checker.define_results(statement,
                         attach_node(checker, losses, scaled, {.context = checker.context()}));
}

std::string spell_optimizer(const Spelling& s) {
  return "torch.optim." + s.value("algorithm").word() +
         s.fill("({params}, lr={lr}, foreach={foreach}") +
         s.keywords({"weight_decay", "momentum", "amsgrad", "maximize"}) + ")";
}

std::string spell_optimizer_step(const Spelling& s) {
  return s.fill(s.value("scaler").is_none() ? "{optimizer}.step()"
                                            : "{scaler}.step({optimizer})\n{scaler}.update()");
}

// Emits an optimizer for some of the inputs that have a gradient.
Ref add_optimizer(Builder& b, DTypes dtypes) {
  std::vector<Name> params =
      filter(b.pool([&](const Tensor& t) {
        return t.leaf && t.has_grad && !t.overlapping && dtypes.has(t.dtype);
      }),
             [&](const Name& name) { return find_input(b.program(), name) != nullptr; });
  require(!params.empty(), "a parameter with a gradient");
  b.rng().shuffle(params);
  params.resize(std::min<size_t>(params.size(), 3));
  Statement optimizer = b.draw_around(op_named("optimizer"), [&](size_t index) {
    return index == 1 ? std::optional(refs(params)) : std::nullopt;
  });
  optimizer["foreach"] = b.rng().chance(0.75);
  if (!takes_momentum(optimizer["algorithm"].word())) optimizer["momentum"] = kNone;
  if (!takes_amsgrad(optimizer["algorithm"].word())) optimizer["amsgrad"] = false;
  return {b.emit(std::move(optimizer)).at(0)};
}

// Emits one or two steps. The second uses the state that the first has left in the optimizer.
void add_steps(Builder& b, const Statement& step, bool is_compiled) {
  Statement call = step;
  if (is_compiled) {
    call = make_call(
        add_function(b,
                     {.name = b.names().next("f"), .wrappers = {make("compile")}, .body = {step}}),
        {});
  }
  for (int steps = b.rng().pick({1, 2}); steps > 0; --steps) b.emit(call);
}

void add_training_step(Builder& b) {
  b.emit(make("backward", {scalar_loss(b, Name(b.cursor()))}));
  add_steps(b, make("optimizer_step", {add_optimizer(b, kFloats)}), true);
}

void add_scaled_training_step(Builder& b) {
  Ref loss = scalar_loss(b, Name(b.cursor()));
  if (is_half(b[loss.name].dtype)) loss = b.apply("to", {loss, DType::kF32});
  const Ref scaler{b.emit(b.draw(op_named("grad_scaler"))).at(0)};
  Ref scaled;
  const auto scale = [&] { scaled = b.apply("scale_loss", {scaler, loss}); };
  if (b.rng().chance(0.4)) {
    scaled = {call_new_function(b, {make("compile")}, scale).results.at(0)};
  } else {
    scale();
  }
  b.emit(make("backward", {scaled}));
  const Ref optimizer = add_optimizer(b, kWideFloats);
  add_steps(b, make("optimizer_step", {optimizer, scaler}), b.rng().chance(0.6));
  // Scaling a known number shows the scale that the steps have left.
  b.apply("scale_loss", {scaler, b.new_input({{DType::kF32, {}}, Range::kPositive, false})});
}

}  // namespace

void declare_optimizers(Table& t) {
  t.group("training", Form::kAction);
  t.add("optimizer")
      .arg("algorithm", one_of({"SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax",
                                "NAdam", "RAdam", "ASGD"}))
      .arg("params", {Kind::kTensors})
      .option("lr", 0.1, numbers({0.01, 0.5}))
      .flag("foreach")
      .option("weight_decay", kNone, numbers({0.0, 0.1}))
      .option("momentum", kNone, numbers({0.9}))
      .flag("amsgrad")
      .flag("maximize")
      .does(create_optimizer)
      .has_one_result()
      .spelled(spell_optimizer)
      .identified(
          [](const Statement& s, const Program&) { return std::vector{s["algorithm"].word()}; });
  t.add("optimizer_step")
      .arg("optimizer", {Kind::kName})
      .option("scaler", kNone, {Kind::kName})
      .does(run_optimizer_step)
      .spelled(spell_optimizer_step)
      .not_in_signatures();
  t.add("grad_scaler", "torch.amp.GradScaler({device}{...})")
      .option("init_scale", 65536.0, numbers({2.0, 1024.0}))
      .option("growth_interval", 2000, integers(1, 2))
      .does([](Checker& checker, const Statement& s, const Args&) {
        checker.define_object(s, "", {});
      })
      .has_one_result();
  t.add("scale_loss", "{scaler}.scale({x})")
      .arg("scaler", {Kind::kName})
      .arg("x", {Kind::kTensor})
      .does(run_scale_loss)
      .has_one_result()
      .not_in_signatures();
  t.generate(Slot::kInsteadOfBackward, kOptimizer, 0.9, add_training_step);
  t.generate(Slot::kInsteadOfBackward, kGradScaler, 0.9, add_scaled_training_step);
}

}  // namespace gradiff
