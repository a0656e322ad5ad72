#include "triage/reduce/outputs.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "support/containers.h"
#include "triage/reduce/dataflow.h"
#include "triage/reduce/repair.h"

namespace gradiff {
namespace {

bool calls(const Statement& statement, const Name& function) {
  return statement.has(Trait::kCall) && statement["function"].name() == function;
}

void start_from(Statement& backward, const Name& root) {
  backward["x"] = Ref{root};
  // The backward now starts from another tensor, which may not depend on all the inputs whose
  // gradients it asks for. Without `allow_unused`, that would be an error.
  if (backward.op->find_param("allow_unused")) backward["allow_unused"] = true;
}

// Makes each backward in `main` start from result number `result` of the closest call of `function`
// before it, if that result requires grad.
void differentiate_result(Program& program, const Name& function, size_t result,
                          const TensorsByName& types) {
  std::optional<Name> latest;
  for_each_statement(program.main, [&](Statement& each) {
    if (calls(each, function) && result < each.results.size()) latest = each.results[result];
    if (each.has(Trait::kDifferentiates) && latest && types.contains(*latest) &&
        types.at(*latest).requires_grad()) {
      start_from(each, *latest);
    }
  });
  remove_dead_ops(program, program.main);
}

using Storages = std::set<size_t>;

// Which memory the ops in a program's functions read and write, regardless of their order.
class StorageFlow {
 public:
  StorageFlow(Program program, Device device)
      : program_(std::move(program)),
        places_(places(program_)),
        flow_(trace_dataflow(program_, places_, device)) {
    for (const Dataflow::Step& step : flow_.steps) {
      for (const Dataflow::Access& result : step.results)
        storage_of_.try_emplace(flow_.variables[result.variable].name, result.storage);
      if (!step.place || places_[*step.place].owner == nullptr) continue;
      const Statement& statement = places_[*step.place].statement();
      if (statement.op->form != Form::kTensorOp) continue;
      Access& access = ops_[*step.place];
      for (const Dataflow::Access& each : step.operands) access.read.insert(each.storage);
      for (const Dataflow::Access& each : step.results) access.written.insert(each.storage);
      if (statement.has(Trait::kInPlace) && !step.operands.empty())
        access.written.insert(step.operands[0].storage);
    }
  }

  Storages of(const Name& name) const {
    const auto found = storage_of_.find(name);
    return found == storage_of_.end() ? Storages{} : Storages{found->second};
  }

  // Adds all that `storages` are computed from, and with `with_users`, all that is connected to
  // them.
  Storages closure(Storages storages, bool with_users) const {
    for (size_t before = 0; std::exchange(before, storages.size()) != storages.size();) {
      for (const auto& [place, op] : ops_) {
        if (!overlap(op.written, storages) && !(with_users && overlap(op.read, storages))) continue;
        storages.insert(op.read.begin(), op.read.end());
        storages.insert(op.written.begin(), op.written.end());
      }
    }
    return storages;
  }

  std::set<Storages> connected_groups() const {
    std::set<Storages> groups;
    for (const auto& [place, op] : ops_) {
      const auto holds_it = [&, &op = op](const Storages& group) {
        return overlap(op.written, group);
      };
      if (std::ranges::none_of(groups, holds_it)) groups.insert(closure(op.written, true));
    }
    return groups;
  }

  // Returns the program without the ops and results of functions that lie outside `kept`. A
  // backward then starts from `root`, or else from a remaining result.
  Program keeping(const Storages& kept, Device device, const Name& root = {}) const {
    Program program = program_;
    const std::vector<Place> all = places(program);
    for (auto op = ops_.rbegin(); op != ops_.rend(); ++op) {
      if (!overlap(op->second.written, kept)) replace(all[op->first], {});
    }
    for (Function& function : program.functions) {
      if (!function.has(Trait::kCompiles) || function.params.empty()) continue;
      keep_results(program, function, kept, root, device);
    }
    repair(program, device, DeadOps::kRemove);
    return program;
  }

  static bool overlap(const Storages& some, const Storages& others) {
    return std::ranges::any_of(some, [&](size_t each) { return others.contains(each); });
  }

 private:
  struct Access {
    Storages read;
    Storages written;
  };

  void keep_results(Program& program, Function& function, const Storages& kept, const Name& root,
                    Device device) const {
    const TensorsByName types = first_types(program_, device);
    const auto is_kept = [&](const Name& name) { return overlap(of(name), kept); };
    const auto start = std::ranges::find_if(function.returns, [&](const Name& name) {
      const bool may_be_root = is_kept(name) && types.at(name).requires_grad();
      return root.empty() ? may_be_root : name == root;
    });
    if (start != function.returns.end())
      differentiate_result(program, function.name, start - function.returns.begin(), types);
    for (size_t i = function.returns.size(); i-- > 0;) {
      if (!is_kept(function.returns[i])) remove_result(program, function, i);
    }
    // A function must return something even if its only effect is a write to an argument.
    const auto param = std::ranges::find_if(function.params, is_kept);
    if (function.returns.empty() && param != function.params.end()) function.returns = {*param};
  }

  Program program_;
  std::vector<Place> places_;
  Dataflow flow_;
  std::map<Name, size_t> storage_of_;
  // What each op in a function accesses, by the op's index in `places_`.
  std::map<size_t, Access> ops_;
};

// Returns the tensor by which `label` is a gradient, or nothing if it is no gradient.
std::optional<Name> differentiated_by(const Program& program, const std::string& label) {
  if (const size_t dot = label.find('.'); dot != std::string::npos) return label.substr(0, dot);
  std::optional<Name> input;
  for_each_statement(program.main, [&](const Statement& each) {
    const auto result = std::ranges::find(each.results, label);
    if (each.has(Trait::kDifferentiates) && result != each.results.end())
      input = each["inputs"].items().at(result - each.results.begin()).name();
  });
  return input;
}

}  // namespace

Edits keep_one_subgraph(const Program& program, Device device) {
  const auto flow = std::make_shared<StorageFlow>(program, device);
  const std::set<Storages> groups = flow->connected_groups();
  Edits edits;
  for (const Storages& group : groups.size() > 1 ? groups : std::set<Storages>{})
    edits.emplace_back([=](Program& p) { p = flow->keeping(group, device); });
  return edits;
}

std::vector<Program> slices_for(const Program& program, const std::string& label, Device device) {
  const StorageFlow flow(program, device);
  const std::optional<Name> input = differentiated_by(program, label);
  const Storages observed = flow.of(input.value_or(label));
  std::vector<Program> slices;
  if (!input) slices.push_back(flow.keeping(flow.closure(observed, false), device));
  for (const Function& function : program.functions) {
    for (const Name& result : function.returns) {
      const Storages sources = flow.closure(flow.of(result), false);
      if (input && function.has(Trait::kCompiles) && StorageFlow::overlap(observed, sources))
        append_unique(slices, flow.keeping(sources, device, result));
    }
  }
  std::ranges::stable_sort(slices, {}, op_count);
  append_unique(slices, flow.keeping(flow.closure(observed, true), device));
  return filter(std::move(slices), [&](const Program& slice) {
    return op_count(slice) < op_count(program) && passes(slice, device, Strictness::kLenient);
  });
}

Edits keep_one_result(const Program& program, Device device) {
  Edits edits;
  for (const Function& function : program.functions) {
    const size_t count = function.returns.size();
    for (size_t kept = 0; function.has(Trait::kCompiles) && count > 2 && kept < count; ++kept) {
      edits.emplace_back([=, name = function.name](Program& p) {
        differentiate_result(p, name, kept, first_types(p, device));
        Function& callee = *p.function(name);
        callee.returns = {callee.returns[kept]};
        for_each_statement(p, [&](Statement& each) {
          if (calls(each, name) && kept < each.results.size()) each.results = {each.results[kept]};
        });
      });
    }
  }
  return edits;
}

Edits cut_tail(const Program& program, Device /*device*/) {
  Edits edits;
  for (size_t keep = 1; keep < program.main.size(); ++keep) {
    const Statement& last = program.main[keep - 1];
    if (!is_pure_op(last)) edits.emplace_back([=](Program& p) { p.main.resize(keep); });
  }
  return edits;
}

Edits shorten_losses(const Program& program, Device device) {
  Edits edits;
  const TensorsByName types = first_types(program, device);
  const std::vector<Name> names = defined_names(program.main);
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    if (!place.statement().has(Trait::kDifferentiates) || place.owner != nullptr) return;
    if (find_input(program, place.statement()["x"].name()) != nullptr) return;
    for (const Name& name : names) {
      if (name == place.statement()["x"].name()) break;
      if (!types.contains(name) || !types.at(name).requires_grad()) continue;
      edits.push_back(edit_at(index, [=](Program& p, const Place& root) {
        root.statement()["x"] = Ref{name};
        remove_dead_ops(p, p.main);
      }));
    }
  });
  return edits;
}

Edits shorten_functions(const Program& program, Device /*device*/) {
  Edits edits;
  for (size_t f = program.functions.size(); f-- > 0;) {
    const Function& function = program.functions[f];
    for (size_t r = 0; function.returns.size() > 1 && r < function.returns.size(); ++r) {
      edits.emplace_back([=](Program& p) { remove_result(p, p.functions[f], r); });
    }
    if (function.returns.size() != 1) continue;
    for (const Name& name : defined_names(function.body)) {
      if (name == function.returns[0]) break;
      edits.emplace_back([=](Program& p) { p.functions[f].returns = {name}; });
    }
  }
  return edits;
}

void make_only_output(Program& program, Name value, bool requires_grad) {
  NameSource names(program);
  // A function is defined before its callers, so one loop over the functions is enough to return
  // `value` through every level of calls up to `main`.
  for (Function& function : program.functions) {
    if (!contains(defined_names(function.body), value) || !is_only_called(program, function))
      continue;
    function.returns = {std::exchange(value, names.next("t"))};
    bool is_first_call = true;
    for_each_statement(program, [&](Statement& each) {
      if (calls(each, function.name))
        each.results = {std::exchange(is_first_call, false) ? value : names.next("t")};
    });
  }
  bool is_defined = false;
  for_each_statement(program.main, [&](Statement& each) {
    if (is_defined && each.has(Trait::kDifferentiates) && std::exchange(requires_grad, false))
      start_from(each, value);
    is_defined = is_defined || contains(each.results, value);
  });
  if (is_defined) remove_dead_ops(program, program.main);
}

}  // namespace gradiff
