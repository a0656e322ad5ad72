// The `checkpoint` wrapper, with which autograd runs a function again during backward instead of
// saving its intermediates.
#include <algorithm>

#include "program/build/functions.h"
#include "program/check/callees.h"
#include "program/language/table.h"
#include "program/python/writer.h"

namespace gradiff {
namespace {

constexpr Feature kCheckpoint{.name = "checkpoint",
                              .share = 0.12,
                              .description = "activation checkpointing, reentrant or not",
                              .is_costly = true,
                              .may_recompute = true};

void enter_checkpoint(Context& context, const Statement& /*wrapper*/, const Function& /*function*/,
                      const Checker& checker) {
  context = as_callback(checker, context);
}

// Checks a finished call of a checkpointed function, and records its arguments as tensors saved for
// backward, since the backward pass runs the function again on them.
void leave_checkpoint(Checker& checker, const Statement& wrapper, const Call& call) {
  const bool reentrant = wrapper.flag("use_reentrant");
  const std::vector<Tensor> inputs = tensors_among(checker, call.arguments);
  checker.avoid(reentrant && std::ranges::none_of(inputs, &Tensor::requires_grad),
                "a reentrant checkpoint that no gradient enters");
  checker.avoid(std::ranges::any_of(inputs, &Tensor::inference), "saving an inference tensor");
  for (const Tensor& result : tensors_among(checker, call.results)) {
    // A reentrant checkpoint must not return a tensor that existed before the call. Eager PyTorch
    // would give that tensor a new autograd history, after which backward can loop for ever.
    checker.avoid(reentrant && result.storage < call.context.first_writable,
                  "a checkpoint that returns an old tensor");
  }
  Facts& facts = checker.facts();
  for (const Binding& result : call.results) {
    const auto* id = std::get_if<TensorId>(&result);
    if (id == nullptr || !facts[*id].node) continue;
    facts[*id].read_only = true;
    GradGraph::Node& node = facts.graph[*facts[*id].node];
    node.plain_backward_only = node.plain_backward_only || reentrant;
    for (const Tensor& input : inputs) facts.graph.save(node, input);
  }
}

void call_through_checkpoint(PythonWriter& out, const Statement& wrapper, PythonCall& call) {
  out.add_import("from torch.utils.checkpoint import checkpoint");
  const Spelling s = out.spell(wrapper);
  call.arguments.insert(call.arguments.begin(), std::exchange(call.callee, "checkpoint"));
  call.arguments.push_back("use_reentrant=" + s["use_reentrant"] +
                           s.keywords({"preserve_rng_state"}));
}

void add_checkpoint(Builder& b, const Fill& fill) {
  call_new_function(b, {b.draw(op_named("checkpoint"))}, fill);
}

}  // namespace

void declare_checkpoint(Table& t) {
  t.group("wrapper", Form::kWrapper);
  t.add("checkpoint")
      .flag("use_reentrant")
      .flag("preserve_rng_state", true)
      .with(Trait::kRecomputes)
      .wraps({.enter = enter_checkpoint,
              .leave = leave_checkpoint,
              .call = call_through_checkpoint,
              .outlining = &kCheckpoint});
  t.generate(Slot::kAroundOps, kCheckpoint, 0.3, add_checkpoint);
}

}  // namespace gradiff
