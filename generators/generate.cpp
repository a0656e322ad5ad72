// The outline of a program: set-up, a compiled call, a backward pass, and calls after a change.
#include "generators/generate.h"

#include <algorithm>

#include "generators/moves.h"
#include "generators/triton.h"
#include "program/check/assumption.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using enum Feature;

void add_settings(Builder& b, const Fusion* fusion) {
  Statement config = make("config");
  if (b.profile().selection->for_triton) add_triton_settings(b, fusion, config);
  for (int count = b.wants(kConfig, 1) ? b.rng().pick({1, 1, 2, 3}) : 0; count > 0; --count) {
    // The settings for Triton kernels come last.
    const size_t index = b.rng().below(config.op->index_of("block_sizes"));
    const Domain& domain = config.op->params[index].domain;
    if (domain.draw) config.args[index] = domain.draw(b);
  }
  if (b.wants(kCompiledAutograd, 0.3)) config["compiled_autograd"] = true;
  b.declare(std::move(config));
}

// Arguments that are not leaves, that may be written, or that share memory.
void add_prologue(Builder& b) {
  b.maybe(kAutocastObject, 0.6, [&] { b.emit(b.draw(op_named("autocast_object"))); });
  b.maybe(kWrite, 0.5, [&] { b.apply("clone", {b.pick({})}); });
  b.maybe(kAliasing, 0.7, [&] {
    // Only what does not require grad may be written through either name.
    const Value base =
        b.rng().chance(0.5)
            ? b.pick({kAllDTypes, {1}})
            : b.new_input({.type = {b.profile().dtype, b.shape({1, 4})}, .differentiable = false});
    b.emit_any([](const Op& op) { return op.has(Trait::kView); }, {base});
  });
  b.maybe(kCompileOptions, 0.1, [&] {
    b.emit(make("mark_dynamic", {b.pick({kAllDTypes, {1}}), 0}));
  });
  if (b.rng().chance(0.1)) grow(b, 1);
}

// An error from an op, which shows only when the compiled code runs, or from Python.
void add_error(Builder& b) {
  // On a GPU a bad index is a device assertion, after which the process cannot go on. What is
  // found in Triton's interpreter must be confirmed on a GPU too.
  const bool is_for_gpu =
      b.checker().device() == Device::kCuda || b.profile().selection->for_triton;
  if (b.rng().chance(0.3) || is_for_gpu) return void(b.emit(make("raise")));
  const Ref table{b.cursor()};
  Statement index =
      make("tensor", {DType::kI64, b.type_of(table).shape, "ones"}, {{"scale", 9999}});
  index.results = {b.names().next("x")};
  b.apply("gather", {table, 0, b.declare(std::move(index))});
}

void add_failing_call(Builder& b) {
  // Nothing that the scope defines is visible after it, so it is built apart.
  Statement scope = make("try");
  Context context = b.context();
  context.catches_errors = true;
  scope.body = b.detached(context, [&] {
    call_new_function(b, {make("compile")}, [&] {
      in_some_scopes(b, [&] {
        b.emit_any(
            [](const Op& op) { return !op.has(Trait::kInPlace) && !op.has(Trait::kRandom); });
        add_error(b);
      });
    });
  });
  b.emit(std::move(scope));
}

// What happens between the call and its backward. It may replace outputs.
void add_interlude(Builder& b, std::vector<Name>& outputs) {
  b.maybe(kTensorHook, 0.5, [&] { add_tensor_hook(b); });
  b.maybe(kGradFlags, 0.5, [&] { b.emit(make("retain_grad", {Ref{b.rng().pick(outputs)}})); });
  b.maybe(kWrite, 0.3, [&] { add_write(b); });
  if (!b.rng().chance(0.15)) return;
  b.cursor() = outputs[0];
  grow(b, 1);
  if (b.checker().find(b.cursor()) != nullptr && b[b.cursor()].requires_grad())
    outputs[0] = b.cursor();
}

// Emits `call` in some scopes, and a backward either within them or after them.
void add_round(Builder& b, const std::function<std::vector<Name>()>& call) {
  std::vector<Name> outputs;
  const auto backward = [&] { return b.attempt([&] { add_backward(b, outputs); }, 3); };
  bool differentiated = false;
  in_some_scopes(b, [&] {
    outputs = filter(call(), [&](const Name& name) { return !b[name].maybe_none; });
    require(!outputs.empty(), "an output");
    add_interlude(b, outputs);
    differentiated = b.rng().chance(0.25) && backward();
  });
  if (!differentiated) backward();
}

// Training code often compiles its loss too, whose gradient is one number stretched to a shape.
void grow_subgraph(Builder& b, int ops) {
  grow(b, ops);
  if (!b.rng().chance(0.2) || b.checker().find(b.cursor()) == nullptr) return;
  b.attempt([&] { b.apply(b.rng().pick({"sum", "sum", "mean"}), {Ref{b.cursor()}}); });
}

void add_compiled_function(Builder& b, int ops, const Fusion* fusion = nullptr) {
  Statement call;
  add_round(b, [&] {
    Block wrappers{draw_compile(b)};
    if (b.wants(kModule, 0.8)) wrappers.push_back(make("module"));
    wrappers[0]["in_place"] = wrappers.size() > 1 && b.rng().chance(0.4);
    call = call_new_function(b, std::move(wrappers), [&] {
      const bool is_fused = fusion != nullptr && b.attempt([&] { fusion->add(b); }, 3);
      grow_subgraph(b, is_fused ? ops / 4 : ops);
      for (int subgraph = 1; subgraph < b.profile().selection->subgraphs; ++subgraph) {
        b.cursor() = b.new_input({{b.beside(b.profile().dtype), b.shape({1, 4})}}).name;
        grow_subgraph(
            b, static_cast<int>(b.rng().between(1, b.profile().selection->for_triton ? 3 : 7)));
      }
      // With the flag, only a backward inside a compiled function is compiled.
      if (b.checker().facts().compiled_autograd_flag)
        b.attempt([&] { add_backward(b, {b.cursor()}); });
    });
    return call.results;
  });
  for (int repeats = b.rng().pick({1, 1, 2, 3}); repeats > 0; --repeats) {
    b.maybe(kRepeatCall, 1, [&] {
      const Statement changed = change_call(b, call);
      add_round(b, [&] { return b.emit(changed); });
    });
  }
}

Generated build(const Profile& profile, Rng& rng) {
  const Selection& selection = *profile.selection;
  Program program;
  Builder b(program, Checker(program, selection.device(), Strictness::kStrict), program.main,
            profile, rng);
  const Fusion* fusion = draw_fusion(b);
  add_settings(b, fusion);
  add_prologue(b);
  b.maybe(kCaughtError, 1, [&] { add_failing_call(b); });
  b.attempt([&] { add_compiled_function(b, profile.op_budget, fusion); }, 3);
  if (rng.chance(0.07)) b.attempt([&] { add_compiled_function(b, 2); });

  for (const Feature always : {kIntegerTensors, kEdgeShapes, kFalseAssumption}) b.wants(always, 1);
  const FeatureSet features = b.used_features();
  return {std::move(program), features};
}

void state_true_assumptions(Program& program, const Checker& checker, Rng& rng) {
  for (const auto& [name, truth] : backward_truths(checker)) {
    Value& assumption = (*program.function(name)->wrapper("compile"))["backward_autocast"];
    const Autocast context = truth.contexts.front();
    if (truth.matches_forward && rng.chance(0.8)) {
      assumption = "same_as_forward";
    } else {
      assumption = !context && rng.chance(0.1) ? Value::List{"off"} : assumption_for(context);
    }
  }
}

// Whether autocast's state during backward decides the precision of some compiled op's gradient,
// and is not the assumed one.
bool assumption_matters(const Program& program, Device device) {
  const Checker checker = check(program, device, Strictness::kStrict);
  return std::ranges::any_of(checker.facts().backward_steps, [&](const BackwardStep& step) {
    if (step.forward.compiled.empty() || step.op->cast_on(device) != Cast::kLower) return false;
    const Autocast assumed = assumed_context(*program.function(step.forward.compiled))
                                 .value_or(step.forward.around_compiled);
    return assumed && assumed != step.dtype && assumed != step.backward.autocast() &&
           step.dtype != DType::kF64;
  });
}

void draw_assumptions(Program& program, Rng& rng) {
  for (Function& function : program.functions) {
    if (Statement* compile = function.wrapper("compile")) {
      (*compile)["backward_autocast"] =
          assumption_for(rng.pick<Autocast>({{}, DType::kBF16, DType::kF16}));
    }
  }
}

}  // namespace

bool finish(Program& program, Device device, bool keep_false_assumptions, Rng& rng) {
  sort_functions(program);
  remove_unused(program);
  renumber(program);
  try {
    const Checker checker = check(program, device, Strictness::kStrict);
    if (!keep_false_assumptions) state_true_assumptions(program, checker, rng);
    drop_slow_settings(program, checker);
  } catch (const ProgramError&) {
    return false;
  }
  return uses(program, "compile") && op_count(program) > 0;
}

Generated generate(const Selection& selection, Rng& rng) {
  constexpr int kTries = 600;
  Profile profile(selection, rng);
  // Few programs could show a false assumption, and a draw costs a thousandth of a compile. So
  // most of those that may have one are drawn again until it matters.
  const bool assumes_falsely = profile.has(kFalseAssumption);
  const bool must_matter = assumes_falsely && rng.chance(0.75);
  const bool keeps_default = rng.chance(0.6);
  for (int i = 0; i < kTries; ++i) {
    Generated generated = build(profile, rng);
    if (assumes_falsely && !keeps_default) draw_assumptions(generated.program, rng);
    if (finish(generated.program, selection.device(), assumes_falsely, rng) &&
        (!must_matter || i > kTries / 2 ||
         assumption_matters(generated.program, selection.device()))) {
      return generated;
    }
    profile = Profile(selection, rng);
    profile.features[static_cast<size_t>(kFalseAssumption)] = assumes_falsely;
    if (must_matter && selection.weight(kAutocast) > 0)
      profile.features.set(static_cast<size_t>(kAutocast));
  }
  throw InputError("no valid program can be made from what --ops and --features leave");
}

Rng rng_for(uint64_t seed, uint64_t index) { return Rng(Rng(seed).next() ^ Rng(~index).next()); }

}  // namespace gradiff
