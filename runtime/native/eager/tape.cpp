#include "runtime/native/eager/tape.h"

#include <algorithm>

#include "program/ir/autocast_policy.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

// Holds the gradient of each tensor while one backward pass runs.
class GradientFlow {
 public:
  GradientFlow(const Tape& tape, const BackwardPlan& plan, const BackwardRunner& runner)
      : tape_(tape),
        plan_(plan),
        runner_(runner),
        gradients_(plan.is_needed.size()),
        is_complete_(plan.is_needed.size()) {}

  // Adds `gradient` to the gradient of the tensor `id`. As in PyTorch, it is first cast to that
  // tensor's dtype.
  void send(int id, const RawTensor& gradient) {
    if (!gradient) return;
    Executor& executor = runner_.executor;
    gradients_[id] =
        executor.accumulate(gradients_[id], executor.convert(gradient, tape_[id].value->dtype));
  }

  // Returns the final gradient of the tensor `id`, after passing it through the tensor's hooks on
  // the first call. Every node that adds to this gradient must already have run.
  const RawTensor& complete(int id) {
    RawTensor& gradient = gradients_[id];
    if (is_complete_[id] || !gradient) return gradient;
    is_complete_[id] = true;
    for (const Hook& hook : tape_[id].hooks) gradient = runner_.run_hook(hook, gradient);
    return gradient;
  }

  void pull_back(const GradNode& node, const Call& call) {
    const RawTensor gradient = complete(node.first_output);
    if (!gradient) return;
    Operands operands;
    for (size_t i = 0; i < node.edges.size(); ++i) operands.push_back(to_executor(node.saved[i]));
    const RawTensor result = to_executor(node.saved.back());
    const Pullback pullback{runner_.executor, runner_.autocast, operands, result, gradient};
    for (size_t i = 0; i < node.edges.size(); ++i) {
      if (is_needed(node.edges[i])) send(node.edges[i], native::gradient(call, i, pullback));
    }
  }

  void pull_back(const GradNode& node, const Derivative& derivative) {
    const RawTensor gradient = complete(node.first_output);
    if (!gradient || !is_needed(node.edges[0])) return;
    Tape scratch(runner_.executor, tape_.device());
    const std::vector<Var> saved = map_to_vector(
        node.saved, [&](const RawTensor& raw) { return scratch.add({to_executor(raw)}); });
    send(node.edges[0],
         derivative.formula(derivative, scratch.add({gradient}), saved).impl().value);
  }

  // Propagates gradients through a compiled function by running its backward graph. The graph's
  // casts were fixed when it was traced, so the autocast that is active now has no effect.
  void pull_back(const GradNode& node, const std::shared_ptr<const Graph>& backward) {
    std::vector<RawTensor> inputs =
        map_to_vector(node.saved, [&](const RawTensor& saved) { return to_executor(saved); });
    for (int i = 0; i < node.outputs; ++i) inputs.push_back(complete(node.first_output + i));
    const std::vector<RawTensor> gradients = backward->run(runner_.executor, inputs);
    for (size_t i = 0; i < node.edges.size(); ++i) {
      if (is_needed(node.edges[i])) send(node.edges[i], gradients[i]);
    }
  }

 private:
  bool is_needed(int edge) const { return edge != GradNode::kNoEdge && plan_.is_needed[edge]; }
  RawTensor to_executor(const RawTensor& raw) const {
    return runner_.to_executor ? runner_.to_executor(raw) : raw;
  }

  const Tape& tape_;
  const BackwardPlan& plan_;
  const BackwardRunner& runner_;
  std::vector<RawTensor> gradients_;
  std::vector<bool> is_complete_;
};

}  // namespace

Tape::Tape(Executor& executor, Device device) : executor_(executor), device_(device) {
  constexpr size_t kUsualSize = 64;
  modes.autocast_dtype = default_autocast_dtype(device);
  tensors_.reserve(kUsualSize);
  nodes_.reserve(kUsualSize);
}

Var Tape::add(TensorImpl impl) {
  tensors_.push_back(std::move(impl));
  return {this, static_cast<int>(tensors_.size()) - 1};
}

Var Tape::apply(const Call& call, std::initializer_list<Var> operands) {
  Operands values;
  bool recorded = false;
  for (const Var operand : operands) {
    values.push_back(operand.impl().value);
    recorded = recorded || operand.impl().requires_grad;
  }
  recorded = recorded && modes.records_grad() && is_float(call.result.dtype);
  const Var result = add({executor_.apply(call, values), recorded, !recorded});
  if (!recorded) return result;
  GradNode& node = nodes_.emplace_back();
  node.step = call;
  node.first_output = result.id;
  for (const Var operand : operands) {
    node.edges.push_back(operand.impl().requires_grad ? operand.id : GradNode::kNoEdge);
  }
  node.saved.assign(std::move_iterator(values.begin()), std::move_iterator(values.end()));
  node.saved.push_back(result.impl().value);
  return result;
}

Var Tape::with_derivative(Var value, Var operand, const Derivative& derivative,
                          std::initializer_list<Var> saved) {
  const bool recorded = operand.impl().requires_grad && modes.records_grad();
  const Var result = add({value.impl().value, recorded, !recorded});
  if (!recorded) return result;
  GradNode& node = nodes_.emplace_back();
  node.step = derivative;
  node.edges.push_back(operand.id);
  node.first_output = result.id;
  for (const Var each : saved) node.saved.push_back(each.impl().value);
  return result;
}

Var Tape::autocast_to(Var var, DType dtype) {
  if (var->dtype == dtype) return var;
  const TensorImpl& impl = var.impl();
  const bool cached = modes.cache_weights && modes.records_grad() && var->dtype == DType::kF32 &&
                      impl.requires_grad && impl.leaf && !impl.view;
  for (const auto& [weight, cast] : casts_) {
    if (cached && weight == var && cast->dtype == dtype) return cast;
  }
  const Var cast = apply({Convert{}, {dtype, var->shape}}, {var});
  if (cached) casts_.emplace_back(var, cast);
  return cast;
}

void Tape::leave_autocast() {
  if (--autocast_depth_ == 0) casts_.clear();
}

BackwardPlan Tape::plan(std::span<const Var> roots, std::span<const Var> targets) const {
  BackwardPlan plan{.is_needed = std::vector(tensors_.size(), targets.empty())};
  const auto is_needed = [&](int edge) {
    return edge != GradNode::kNoEdge && plan.is_needed[edge];
  };
  for (const Var target : targets) plan.is_needed[target.id] = true;
  for (const GradNode& node : nodes_) {
    if (targets.empty() || std::ranges::none_of(node.edges, is_needed)) continue;
    std::fill_n(plan.is_needed.begin() + node.first_output, node.outputs, true);
  }

  std::vector<bool> is_reached(tensors_.size());
  const auto reach = [&](int id) {
    if (is_reached[id]) return;
    is_reached[id] = true;
    plan.tensors.push_back(id);
    const TensorImpl& impl = tensors_[id];
    const bool is_target = targets.empty() ? impl.leaf && impl.requires_grad
                                           : std::ranges::count(targets, id, &Var::id) > 0;
    if (is_target || (impl.retains_grad && plan.is_needed[id])) plan.sinks.push_back(id);
  };
  for (const Var root : roots) reach(root.id);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const auto outputs = is_reached.begin() + node->first_output;
    if (std::count(outputs, outputs + node->outputs, true) == 0) continue;
    plan.nodes.push_back(&*node);
    for (const int edge : node->edges) {
      if (is_needed(edge)) reach(edge);
    }
  }
  return plan;
}

std::vector<RawTensor> Tape::run(const BackwardPlan& plan, std::span<const RawTensor> seeds,
                                 const BackwardRunner& runner) const {
  GradientFlow flow(*this, plan, runner);
  for (size_t i = 0; i < seeds.size(); ++i) flow.send(plan.tensors[i], seeds[i]);
  for (const GradNode* node : plan.nodes) {
    std::visit([&](const auto& step) { flow.pull_back(*node, step); }, node->step);
  }
  return map_to_vector(plan.sinks, [&](int id) { return flow.complete(id); });
}

}  // namespace gradiff::native
