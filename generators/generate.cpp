// Builds the outline of a program: set-up, a call of a compiled function, a backward pass, and
// perhaps further calls with changed arguments or state. Each construct fills in its part through
// the moves (generating functions) that it has registered.
#include "generators/generate.h"

#include <algorithm>

#include "generators/inductor/settings.h"
#include "generators/inductor/triton.h"
#include "generators/profile.h"
#include "generators/repeat.h"
#include "generators/sampled_ops.h"
#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/assumption.h"
#include "program/constructs/autograd/backward.h"
#include "program/constructs/compiler/compile.h"
#include "program/constructs/compiler/config.h"
#include "program/constructs/functions/module.h"
#include "program/constructs/scopes/autocast.h"
#include "program/language/compilation.h"
#include "support/containers.h"

namespace gradiff {
namespace {

// Emits the set-up that precedes the compiled call. It creates intermediates, writable copies and
// views, so that the compiled function's arguments are not always plain inputs.
void add_prologue(Builder& b) {
  b.maybe(kWrite, 0.5, [&] { b.apply("clone", {b.pick({})}); });
  b.maybe(kAliasing, 0.7, [&] {
    // Half of the time, the tensor to take a view of is a new input that does not require grad.
    // Autograd forbids writes to a leaf that requires grad and to its views.
    const Value base =
        b.rng().chance(0.5)
            ? b.pick({kCommonDTypes, {1}})
            : b.new_input({.type = {b.profile().dtype, b.shape({1, 4})}, .differentiable = false});
    b.emit_any([](const Op& op) { return op.has(Trait::kView); }, {base});
  });
  try_each_move(b, Slot::kSetUp);
  if (b.rng().chance(0.1)) grow(b, 1);
}

// Emits the statements between a compiled call and its backward pass. `outputs` holds the call's
// results. Sometimes one more op is applied to the first, and its result replaces that entry.
void add_steps_after_call(Builder& b, std::vector<Name>& outputs) {
  try_each_move(b, Slot::kAfterCall);
  if (!b.rng().chance(0.15)) return;
  b.cursor() = outputs[0];
  grow(b, 1);
  if (b.checker().find(b.cursor()) != nullptr && b[b.cursor()].requires_grad())
    outputs[0] = b.cursor();
}

// Emits a compiled call inside random scopes, and a backward pass either within those scopes or
// after them.
void add_round(Builder& b, const std::function<std::vector<Name>()>& call) {
  std::vector<Name> outputs;
  const auto backward = [&] {
    b.cursor() = outputs[0];
    return try_one_move(b, Slot::kInsteadOfBackward) ||
           b.attempt([&] { add_backward(b, outputs); }, 3);
  };
  bool differentiated = false;
  within_moves(b, Slot::kAroundCall, 0.25, [&] {
    outputs = filter(call(), [&](const Name& name) { return !b[name].maybe_none; });
    require(!outputs.empty(), "an output");
    add_steps_after_call(b, outputs);
    differentiated = b.rng().chance(0.25) && backward();
  });
  if (!differentiated) backward();
}

// Emits a chain of about `ops` ops, and sometimes reduces the result to a scalar loss. Training
// code often compiles its loss, and the backward then starts from one number expanded to a shape.
void grow_subgraph(Builder& b, int ops) {
  if (try_one_move(b, Slot::kSubgraph)) return;
  grow(b, ops);
  if (!b.rng().chance(0.2) || b.checker().find(b.cursor()) == nullptr) return;
  b.attempt([&] { b.apply(b.rng().pick({"sum", "sum", "mean"}), {Ref{b.cursor()}}); });
}

Ref new_subgraph_input(Builder& b) {
  return b.new_input({{b.beside(b.profile().dtype), b.shape({1, 4})}});
}

int ops_in_further_subgraph(Builder& b) {
  return static_cast<int>(b.rng().between(1, b.profile().for_triton ? 3 : 7));
}

// Emits one call of a compiled module under `no_grad`. Each subgraph starts from an input that
// exists before the module does, so that it is an argument and not one of the frozen weights.
void add_frozen_module(Builder& b) {
  std::vector<Ref> arguments;
  arguments.reserve(b.profile().subgraphs);
  for (int i = 0; i < b.profile().subgraphs; ++i) arguments.push_back(new_subgraph_input(b));
  b.in_scope(make("no_grad"), [&] {
    call_new_module(b, {make("compile")}, [&] {
      for (const Ref& argument : arguments) {
        b.cursor() = argument.name;
        grow_subgraph(b, ops_in_further_subgraph(b));
      }
    });
  });
}

void add_compiled_function(Builder& b, int ops, const Fusion* fusion = nullptr) {
  Statement call;
  add_round(b, [&] {
    Block wrappers{draw_compile(b)};
    const bool is_module = b.wants(kModule, 0.8);
    wrappers[0]["in_place"] = is_module && b.rng().chance(0.4);
    const Fill fill = [&] {
      const bool is_fused = fusion != nullptr && b.attempt([&] { fusion->add(b); }, 3);
      grow_subgraph(b, is_fused ? ops / 4 : ops);
      for (int subgraph = 1; subgraph < b.profile().subgraphs; ++subgraph) {
        b.cursor() = new_subgraph_input(b).name;
        grow_subgraph(b, ops_in_further_subgraph(b));
      }
      // PyTorch's `compiled_autograd` flag affects only a backward pass that starts inside a
      // compiled function.
      if (b.checker().facts().compiled_autograd_flag)
        b.attempt([&] { add_backward(b, {b.cursor()}); });
    };
    call = is_module ? call_new_module(b, std::move(wrappers), fill)
                     : call_new_function(b, std::move(wrappers), fill);
    return call.results;
  });
  for (int repeats = b.rng().pick({1, 1, 2, 3}); repeats > 0; --repeats) {
    b.maybe(kRepeatCall, 1, [&] {
      const Statement changed = change_call(b, call);
      add_round(b, [&] { return b.emit(changed); });
    });
  }
  // Code for dynamic shapes is chosen by the first call's sizes, but must be right for all others.
  const bool is_dynamic = compilation_of(b.program()).has_dynamic_shapes;
  for (int calls = is_dynamic && b.profile().for_inductor ? 2 : 0; calls > 0; --calls) {
    const auto call_again = [&] { return b.emit(call_across_threshold(b, call)); };
    b.attempt([&] { add_round(b, call_again); }, 3);
  }
}

void note_ops_and_costly_features(Builder& b) {
  for_each_statement(b.program(), [&](const Statement& each) {
    if (each.op->form == Form::kTensorOp) b.note_choice(op_name(each));
  });
  for (const Feature* feature : b.used_features()) {
    if (feature->is_costly) b.note_choice(std::string(feature->name));
  }
}

Generated build(const Selection& selection, const Profile& profile, Rng& rng) {
  Program program;
  Builder b(program, Checker(program, selection.device(), Strictness::kStrict), program.main,
            profile, rng);
  const Fusion* fusion = draw_fusion(selection, rng);
  if (selection.for_triton) add_triton_settings(b, selection, fusion);
  if (selection.for_inductor) add_inductor_settings(b, selection);
  add_prologue(b);

  if (b.wants(kFreezing, 1)) {
    b.attempt([&] { add_frozen_module(b); }, 3);
  } else {
    b.attempt([&] { add_compiled_function(b, profile.op_budget, fusion); }, 3);
    if (rng.chance(0.07)) b.attempt([&] { add_compiled_function(b, 2); });
  }

  // Records these features as used if the program's profile enables them. They affect dtypes, sizes
  // and options instead of emitting a statement, so nothing else records them.
  for (const Feature* always : {&kIntegerTensors, &kEdgeShapes, &kFalseAssumption, &kLargeSizes})
    b.wants(*always, 1);
  if (selection.for_inductor) note_ops_and_costly_features(b);
  merge_configs(program);
  if (selection.installed() != nullptr) drop_missing_settings(program, *selection.installed());
  return {std::move(program), b.used_features(), b.choices()};
}

void state_true_assumptions(Program& program, const Checker& checker, Rng& rng) {
  for (const auto& [name, truth] : backward_truths(checker)) {
    Value& assumption = (*program.function(name)->wrapper(Trait::kCompiles))["backward_autocast"];
    const Autocast context = truth.contexts.front();
    if (truth.matches_forward && rng.chance(0.8)) {
      assumption = "same_as_forward";
    } else {
      assumption = !context && rng.chance(0.1) ? Value::List{"off"} : assumption_for(context);
    }
  }
}

// Whether the program's autocast assumption can change a result. That is so if it would lower some
// compiled op's gradient to a dtype that neither the op nor the real backward pass uses.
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
    if (Statement* compile = function.wrapper(Trait::kCompiles)) {
      (*compile)["backward_autocast"] =
          assumption_for(rng.pick<Autocast>({{}, DType::kBF16, DType::kF16}));
    }
  }
}

}  // namespace

bool finish(Program& program, Device device, bool keep_false_assumptions, Rng& rng) {
  sort_functions(program);
  drop_unsound_freezing(program);
  remove_unused(program);
  renumber(program);
  try {
    const Checker checker = check(program, device, Strictness::kStrict);
    if (!keep_false_assumptions) state_true_assumptions(program, checker, rng);
    drop_slow_settings(program, checker);
  } catch (const ProgramError&) {
    return false;
  }
  return uses(program, Trait::kCompiles) && op_count(program) > 0;
}

Generated generate(const Selection& selection, Rng& rng) {
  constexpr int kTries = 600;
  Profile profile = draw_profile(selection, rng);
  // A false autocast assumption changes a result in few programs, and generating a program costs a
  // thousandth of compiling it. So when this feature is on, programs are usually generated again
  // and again until the assumption affects a gradient.
  const bool assumes_falsely = profile.has(kFalseAssumption) && !selection.is_forward_only;
  const bool must_matter = assumes_falsely && rng.chance(0.75);
  const bool keeps_default = rng.chance(0.6);
  for (int i = 0; i < kTries; ++i) {
    Generated generated = build(selection, profile, rng);
    if (assumes_falsely && !keeps_default) draw_assumptions(generated.program, rng);
    if (finish(generated.program, selection.device(), assumes_falsely, rng) &&
        selection.admits(generated.program) && !lacks_sampled_op(generated.program, profile) &&
        (!must_matter || i > kTries / 2 ||
         assumption_matters(generated.program, selection.device()))) {
      return generated;
    }
    profile = draw_profile(selection, rng);
    set_feature(profile, kFalseAssumption, assumes_falsely);
    if (must_matter && selection.weight(kAutocast) > 0) set_feature(profile, kAutocast, true);
  }
  throw InputError("no valid program can be made from what --ops and --features leave");
}

Rng rng_for(uint64_t seed, uint64_t index) { return Rng(Rng(seed).next() ^ Rng(~index).next()); }

}  // namespace gradiff
