#include "runtime/native/eager/tape.h"

#include <algorithm>

#include "program/ir/autocast_policy.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

// The gradients of one sweep, as they flow.
class Flow {
 public:
  Flow(const Tape& tape, const Sweep& sweep, const SweepRunner& runner)
      : tape_(tape),
        sweep_(sweep),
        runner_(runner),
        gradients_(sweep.is_needed.size()),
        is_complete_(sweep.is_needed.size()) {}

  // Each gradient takes its cell's dtype before it is added to the others.
  void send(int cell, const Term& gradient) {
    if (!gradient) return;
    Executor& executor = runner_.executor;
    gradients_[cell] =
        executor.accumulate(gradients_[cell], executor.convert(gradient, tape_[cell].value->dtype));
  }

  // For a cell that all its gradients have reached.
  const Term& complete(int cell) {
    Term& gradient = gradients_[cell];
    if (is_complete_[cell] || !gradient) return gradient;
    is_complete_[cell] = true;
    for (const Hook& hook : tape_[cell].hooks) gradient = runner_.run_hook(hook, gradient);
    return gradient;
  }

  void pull_back(const Record& record, const Call& call) {
    const Term gradient = complete(record.first_output);
    if (!gradient) return;
    Operands operands;
    for (size_t i = 0; i < record.edges.size(); ++i) operands.push_back(lift(record.saved[i]));
    const Term result = lift(record.saved.back());
    const Pullback pullback{runner_.executor, runner_.autocast, operands, result, gradient};
    for (size_t i = 0; i < record.edges.size(); ++i) {
      if (is_needed(record.edges[i])) send(record.edges[i], native::gradient(call, i, pullback));
    }
  }

  void pull_back(const Record& record, const Derivative& derivative) {
    const Term gradient = complete(record.first_output);
    if (!gradient || !is_needed(record.edges[0])) return;
    Tape scratch(runner_.executor, tape_.device());
    const std::vector<Var> saved =
        map_to_vector(record.saved, [&](const Term& term) { return scratch.add({lift(term)}); });
    send(record.edges[0],
         derivative.formula(derivative, scratch.add({gradient}), saved).cell().value);
  }

  // Its backward was fixed when it was traced, so the autocast of the moment does not reach it.
  void pull_back(const Record& record, const std::shared_ptr<const Graph>& backward) {
    std::vector<Term> inputs =
        map_to_vector(record.saved, [&](const Term& saved) { return lift(saved); });
    for (int i = 0; i < record.outputs; ++i) inputs.push_back(complete(record.first_output + i));
    const std::vector<Term> gradients = backward->run(runner_.executor, inputs);
    for (size_t i = 0; i < record.edges.size(); ++i) {
      if (is_needed(record.edges[i])) send(record.edges[i], gradients[i]);
    }
  }

 private:
  bool is_needed(int edge) const { return edge != Record::kNoEdge && sweep_.is_needed[edge]; }
  Term lift(const Term& term) const { return runner_.lift ? runner_.lift(term) : term; }

  const Tape& tape_;
  const Sweep& sweep_;
  const SweepRunner& runner_;
  std::vector<Term> gradients_;
  std::vector<bool> is_complete_;
};

}  // namespace

Tape::Tape(Executor& executor, Device device) : executor_(executor), device_(device) {
  constexpr size_t kUsualSize = 64;
  modes.autocast_dtype = default_autocast_dtype(device);
  cells_.reserve(kUsualSize);
  records_.reserve(kUsualSize);
}

Var Tape::add(Cell cell) {
  cells_.push_back(std::move(cell));
  return {this, static_cast<int>(cells_.size()) - 1};
}

Var Tape::apply(const Call& call, std::initializer_list<Var> operands) {
  Operands values;
  bool recorded = false;
  for (const Var operand : operands) {
    values.push_back(operand.cell().value);
    recorded = recorded || operand.cell().requires_grad;
  }
  recorded = recorded && modes.records_grad() && is_float(call.result.dtype);
  const Var result = add({executor_.apply(call, values), recorded, !recorded});
  if (!recorded) return result;
  Record& record = records_.emplace_back();
  record.step = call;
  record.first_output = result.id;
  for (const Var operand : operands) {
    record.edges.push_back(operand.cell().requires_grad ? operand.id : Record::kNoEdge);
  }
  record.saved.assign(std::move_iterator(values.begin()), std::move_iterator(values.end()));
  record.saved.push_back(result.cell().value);
  return result;
}

Var Tape::with_derivative(Var value, Var operand, const Derivative& derivative,
                          std::initializer_list<Var> saved) {
  const bool recorded = operand.cell().requires_grad && modes.records_grad();
  const Var result = add({value.cell().value, recorded, !recorded});
  if (!recorded) return result;
  Record& record = records_.emplace_back();
  record.step = derivative;
  record.edges.push_back(operand.id);
  record.first_output = result.id;
  for (const Var each : saved) record.saved.push_back(each.cell().value);
  return result;
}

Var Tape::autocast_to(Var var, DType dtype) {
  if (var->dtype == dtype) return var;
  const Cell& cell = var.cell();
  const bool cached = modes.cache_weights && modes.records_grad() && var->dtype == DType::kF32 &&
                      cell.requires_grad && cell.leaf && !cell.view;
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

Sweep Tape::plan(std::span<const Var> roots, std::span<const Var> targets) const {
  Sweep sweep{.is_needed = std::vector(cells_.size(), targets.empty())};
  const auto is_needed = [&](int edge) { return edge != Record::kNoEdge && sweep.is_needed[edge]; };
  for (const Var target : targets) sweep.is_needed[target.id] = true;
  for (const Record& record : records_) {
    if (targets.empty() || std::ranges::none_of(record.edges, is_needed)) continue;
    std::fill_n(sweep.is_needed.begin() + record.first_output, record.outputs, true);
  }

  std::vector<bool> is_reached(cells_.size());
  const auto reach = [&](int id) {
    if (is_reached[id]) return;
    is_reached[id] = true;
    sweep.cells.push_back(id);
    const Cell& cell = cells_[id];
    const bool is_target = targets.empty() ? cell.leaf && cell.requires_grad
                                           : std::ranges::count(targets, id, &Var::id) > 0;
    if (is_target || (cell.retains_grad && sweep.is_needed[id])) sweep.sinks.push_back(id);
  };
  for (const Var root : roots) reach(root.id);
  for (auto record = records_.rbegin(); record != records_.rend(); ++record) {
    const auto outputs = is_reached.begin() + record->first_output;
    if (std::count(outputs, outputs + record->outputs, true) == 0) continue;
    sweep.records.push_back(&*record);
    for (const int edge : record->edges) {
      if (is_needed(edge)) reach(edge);
    }
  }
  return sweep;
}

std::vector<Term> Tape::run(const Sweep& sweep, std::span<const Term> seeds,
                            const SweepRunner& runner) const {
  Flow flow(*this, sweep, runner);
  for (size_t i = 0; i < seeds.size(); ++i) flow.send(sweep.cells[i], seeds[i]);
  for (const Record* record : sweep.records) {
    std::visit([&](const auto& step) { flow.pull_back(*record, step); }, record->step);
  }
  return map_to_vector(sweep.sinks, [&](int cell) { return flow.complete(cell); });
}

}  // namespace gradiff::native
