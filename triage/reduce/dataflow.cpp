#include "triage/reduce/dataflow.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>

#include "triage/reduce/pass.h"

namespace gradiff {
namespace {

size_t type_hash(const Tensor& tensor) {
  size_t hash = boost::hash_value(tensor.shape);
  boost::hash_combine(hash, tensor.dtype);
  boost::hash_combine(hash, tensor.index_bound);
  for (const bool flag :
       {tensor.requires_grad(), tensor.contiguous, tensor.inference, tensor.maybe_none}) {
    boost::hash_combine(hash, flag);
  }
  return hash;
}

class DataflowTracer {
 public:
  DataflowTracer(const Program& program, const std::vector<Place>& statements)
      : statements_(statements) {
    for (size_t i = 0; i < statements.size(); ++i) place_of_[&statements[i].statement()] = i;
    for (const Function& function : program.functions) functions_.insert(function.name);
  }

  void enter(const Function& function, const Checker& checker) {
    Dataflow::Step step{.first_inner = flow_.steps.size()};
    define(function.params, &function, checker, step);
    flow_.steps.push_back(std::move(step));
  }

  void begin(const Statement& statement, const Checker& checker) {
    if (statement.op->form == Form::kScope) return;
    Dataflow::Step& step = running_.emplace_back();
    step.first_inner = flow_.steps.size();
    if (const auto found = place_of_.find(&statement); found != place_of_.end())
      step.place = found->second;
    for_each_use(statement, [&](const Name& name) {
      step.functions_named += functions_.contains(name) ? 1 : 0;
      const TensorId* id = std::get_if<TensorId>(checker.find(name));
      if (id != nullptr) step.operands.push_back(access(variable_of_.at(name), *id, checker));
    });
    const std::optional<Input>& first = statement.op->first;
    if (first && first->range != Range::kAny && !step.operands.empty())
      flow_.variables[step.operands[0].variable].range = first->range;
  }

  void end(const Statement& statement, const Checker& checker) {
    if (statement.op->form == Form::kScope) return;
    Dataflow::Step& step = running_.back();
    define(statement.results, step.place ? statements_[*step.place].owner : nullptr, checker, step);
    flow_.steps.push_back(std::move(step));
    running_.pop_back();
  }

  Dataflow finish() { return std::move(flow_); }

 private:
  void define(const std::vector<Name>& names, const Function* owner, const Checker& checker,
              Dataflow::Step& step) {
    for (const Name& name : names) {
      const TensorId* id = std::get_if<TensorId>(checker.find(name));
      if (id == nullptr) continue;
      const Tensor& tensor = checker.facts()[*id];
      const auto [entry, is_new] = variable_of_.try_emplace(name, flow_.variables.size());
      if (is_new) {
        flow_.variables.push_back({.name = name,
                                   .owner = owner,
                                   .tensor = tensor,
                                   .is_computed = step.place.has_value(),
                                   .is_hidden_later = checker.context().catches_errors});
      }
      Dataflow::Variable& variable = flow_.variables[entry->second];
      variable.has_one_type &= variable.tensor.type() == tensor.type() &&
                               variable.tensor.requires_grad() == tensor.requires_grad();
      step.results.push_back(access(entry->second, *id, checker));
    }
  }

  Dataflow::Access access(size_t variable, TensorId id, const Checker& checker) {
    const Tensor& tensor = checker.facts()[id];
    const Dataflow::Access seen{variable, static_cast<size_t>(id),
                                static_cast<size_t>(tensor.storage), tensor.requires_grad(),
                                type_hash(tensor)};
    flow_.tensor_count = std::max(flow_.tensor_count, seen.tensor + 1);
    flow_.storage_count = std::max(flow_.storage_count, seen.storage + 1);
    return seen;
  }

  const std::vector<Place>& statements_;
  std::unordered_map<const Statement*, size_t> place_of_;
  std::unordered_set<Name> functions_;
  std::unordered_map<Name, size_t> variable_of_;
  // The statements that have begun and not yet ended, the outermost call first.
  std::vector<Dataflow::Step> running_;
  Dataflow flow_;
};

}  // namespace

Dataflow trace_dataflow(const Program& program, const std::vector<Place>& statements,
                        Device device) {
  DataflowTracer tracer(program, statements);
  observe_run(
      program, device,
      [&](const Function& function, const Checker& now) { tracer.enter(function, now); },
      [&](const Statement& statement, const Checker& now) { tracer.begin(statement, now); },
      [&](const Statement& statement, const Checker& now) { tracer.end(statement, now); });
  return tracer.finish();
}

}  // namespace gradiff
