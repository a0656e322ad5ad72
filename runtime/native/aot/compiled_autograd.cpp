#include "runtime/native/aot/compiled_autograd.h"

#include "runtime/native/aot/partition.h"
#include "runtime/native/aot/passes.h"
#include "support/containers.h"

namespace gradiff::native {

// The key under which a compiled backward pass is cached. It holds the autograd graph's nodes,
// edges and tensor types. It leaves out tensor values and ids, so that a later backward pass
// through a graph of the same form can reuse the compiled code.
struct CompiledAutograd::Structure {
  // Builds the cache key of the backward pass `plan`. Also fills `values` with the distinct tensors
  // that the pass reads, starting with `seed`, the gradient from which the pass starts.
  Structure(const Tape& tape, const BackwardPlan& plan, const RawTensor& seed,
            std::vector<RawTensor>& values)
      : modes(tape.modes) {
    const auto link = [&](auto& items, const auto& item) {
      links.push_back(std::ranges::find(items, item) - items.begin());
    };
    const auto read = [&](const RawTensor& value) {
      append_unique(values, value);
      link(values, value);
      types.push_back(*value);
    };
    const auto link_tensor = [&](int id) {
      contains(plan.tensors, id) ? link(plan.tensors, id) : links.push_back(-1);
    };
    read(seed);
    for (const GradNode* node : plan.nodes) {
      steps.push_back(node->step);
      for (const int edge : node->edges) link_tensor(edge);
      for (int i = 0; i < node->outputs; ++i) link_tensor(node->first_output + i);
      for (const RawTensor& saved : node->saved) read(saved);
    }
    for (const int id : plan.tensors) {
      types.push_back(*tape[id].value);
      links.push_back(contains(plan.sinks, id) ? 1 : 0);
      for (const Hook& hook : tape[id].hooks) {
        hooks.push_back(hook.function);
        for (const auto& captured : hook.captured) read(captured.second);
      }
      hooks.push_back(nullptr);
    }
  }

  bool operator==(const Structure&) const = default;

  Modes modes;
  std::vector<decltype(GradNode::step)> steps;
  std::vector<ptrdiff_t> links;
  std::vector<Type> types;
  // The hook functions of all tensors in the backward pass, in one flat list. A null pointer marks
  // the end of each tensor's hooks.
  std::vector<const Function*> hooks;
};

CompiledAutograd::CompiledAutograd(const CompilerOptions& options) : options_(options) {}
CompiledAutograd::~CompiledAutograd() = default;

int CompiledAutograd::captures() const { return static_cast<int>(cache_.size()); }

std::vector<RawTensor> CompiledAutograd::run(const Tape& tape, const BackwardPlan& plan,
                                             const RawTensor& seed, const HookRunner& run_hook) {
  std::vector<RawTensor> values;
  Structure structure(tape, plan, seed, values);
  for (const auto& [known, graph] : cache_) {
    if (known == structure) return graph.run(tape.executor(), values);
  }

  Tracer tracer;
  const std::vector<RawTensor> inputs =
      map_to_vector(values, [&](const RawTensor& value) { return tracer.input(*value); });
  BackwardRunner runner{tracer, tape.modes.autocast()};
  runner.to_executor = [&](const RawTensor& value) {
    return inputs[std::ranges::find(values, value) - values.begin()];
  };
  runner.run_hook = [&](const Hook& hook, const RawTensor& gradient) {
    RawTensor once = run_hook(hook, gradient, runner);
    return options_.faults.has(Fault::kHookRunTwice) ? run_hook(hook, once, runner) : once;
  };
  Graph graph = tracer.finish(tape.run(plan, std::span(inputs).first(1), runner));
  optimize(graph, options_);
  cache_.emplace_back(std::move(structure), without_dead_code(graph));
  return cache_.back().second.run(tape.executor(), values);
}

}  // namespace gradiff::native
