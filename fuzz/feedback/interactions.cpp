#include "fuzz/feedback/interactions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Lists the options that a statement sets, such as "keepdim" and "mode=bicubic". An option's value
// is included only if it is a word, because numbers would give the search too many variants to
// count.
std::vector<std::string> options_of(const Statement& statement) {
  std::vector<std::string> options;
  if (statement.has(Trait::kOpaque)) return options;
  for (size_t i = 0; i < statement.args.size(); ++i) {
    const Param& param = statement.op->params[i];
    const Value& value = statement.args[i];
    if (value.is<Word>() && !statement.has_default(i)) {
      options.push_back(param.name + "=" + value.word());
    } else if (param.default_value && !statement.has_default(i)) {
      options.push_back(param.name);
    }
  }
  return options;
}

std::vector<TensorId> tensors_used(const Statement& statement, const Checker& checker) {
  std::vector<TensorId> ids;
  for_each_use(statement, [&](const Name& used) {
    const Binding* binding = checker.find(used);
    if (const auto* id = binding != nullptr ? std::get_if<TensorId>(binding) : nullptr)
      ids.push_back(*id);
  });
  return ids;
}

bool is_compiling(const Checker& checker) { return !checker.context().compiled.empty(); }

class OpInteractionObserver final : public ProgramObserver {
 public:
  void before(const Statement& statement, const Checker& checker) override {
    const Op& op = *statement.op;
    if (op.form != Form::kTensorOp || !is_compiling(checker)) return;
    const auto pair_with = [&](const std::string& what) {
      ids_.insert(hash64(op_name(statement) + " " + what));
    };
    for (const std::string& option : options_of(statement)) pair_with(option);
    const Facts& facts = checker.facts();
    const std::vector<TensorId> operands = tensors_used(statement, checker);
    for (const TensorId id : operands) {
      for (const std::string& property : properties_of(id, facts)) pair_with(property);
      if (facts[id].dtype != facts[operands[0]].dtype) pair_with("mixed dtypes");
      if (const auto producer = producers_.find(id); producer != producers_.end())
        ids_.insert(hash64(op_name(*producer->second) + " into " + op.group));
    }
    if (checker.context().autocast()) pair_with("autocast");
  }

  void after(const Statement& statement, const Checker& checker) override {
    if (statement.has(Trait::kCall)) return;
    bool is_constant = is_compiling(checker);
    for (const TensorId id : tensors_used(statement, checker))
      is_constant &= constants_.contains(id);
    for (const Name& result : statement.results) {
      if (!std::holds_alternative<TensorId>(checker.binding(result))) continue;
      producers_[checker.tensor_id(result)] = &statement;
      if (is_constant) constants_.insert(checker.tensor_id(result));
    }
  }

  std::vector<uint64_t> finish(const Checker& /*checker*/) override {
    return {ids_.begin(), ids_.end()};
  }

 private:
  // The properties of an operand that may change how the compiler treats an op that takes it.
  std::vector<std::string> properties_of(TensorId id, const Facts& facts) const {
    const Tensor& tensor = facts[id];
    std::vector<std::string> properties{std::string(name_of(tensor.dtype))};
    if (contains(tensor.shape, 1)) properties.emplace_back("size 1");
    if (!tensor.contiguous) properties.emplace_back("strided");
    if (constants_.contains(id)) properties.emplace_back("constant");
    const auto producer = producers_.find(id);
    if (producer == producers_.end()) return properties;
    const Statement& source = *producer->second;
    if (source.has(Trait::kSeeded)) {
      append(properties, {source["layout"].word(), source["values"].word()});
    } else {
      properties.push_back(source.op->has(Trait::kStrided) ? source.op->name : source.op->group);
    }
    return properties;
  }

  std::set<uint64_t> ids_;
  std::map<TensorId, const Statement*> producers_;
  // The tensors in a compiled function that depend on none of its inputs, so that the compiler may
  // constant-fold them.
  std::set<TensorId> constants_;
};

class ConstructPairObserver final : public ProgramObserver {
 public:
  void before(const Statement& statement, const Checker& checker) override {
    if (statement.op->form == Form::kTensorOp) {
      if (is_compiling(checker)) add_side_effects(statement, checker);
    } else if (statement.has(Trait::kCall)) {
      add_call(statement, checker);
    } else if (statement.results.empty() || statement.op->form != Form::kDeclaration) {
      add_construct(statement, checker);
    }
  }

  std::vector<uint64_t> finish(const Checker& /*checker*/) override {
    std::vector<uint64_t> ids;
    for (auto first = constructs_.begin(); first != constructs_.end(); ++first) {
      for (auto second = first; second != constructs_.end(); ++second)
        ids.push_back(hash64(*first + " and " + *second));
    }
    return ids;
  }

 private:
  void add_side_effects(const Statement& statement, const Checker& checker) {
    const std::string where = checker.context().in_callback ? " managed" : "";
    if (statement.has(Trait::kRandom))
      constructs_.insert((statement.has(Trait::kOpaque) ? "opaque" : "random") + where);
    if (statement.op->has(Trait::kInPlace)) {
      const TensorId written = tensors_used(statement, checker)[0];
      const bool is_argument = checker.facts()[written].storage < first_compiled_storage_;
      constructs_.insert((is_argument ? "write to an argument" : "write") + where);
    }
  }

  void add_construct(const Statement& statement, const Checker& checker) {
    const char* where = is_compiling(checker) ? " compiled"
                        : compiled_calls_ > 0 ? " after a call"
                                              : "";
    const std::vector<std::string> options = options_of(statement);
    if (options.empty()) constructs_.insert(statement.op->name + where);
    for (const std::string& option : options)
      constructs_.insert(fmt::format("{} {}{}", statement.op->name, option, where));
  }

  void add_call(const Statement& call, const Checker& checker) {
    const Function& function = checker.function(call["function"].name());
    const bool is_outermost = function.has(Trait::kCompiles) && !is_compiling(checker);
    for (const Statement& wrapper : function.wrappers) add_construct(wrapper, checker);
    if (!is_outermost) return;
    first_compiled_storage_ = checker.facts().graph.next_storage();
    const std::string nth = fmt::format("call {}", ++compiled_calls_);
    constructs_.insert(nth);
    if (std::ranges::any_of(call["arguments"].items(), &Value::is_number))
      constructs_.insert(nth + " with a number");
    std::set<StorageId> storages;
    for (const TensorId id : tensors_used(call, checker)) {
      if (!storages.insert(checker.facts()[id].storage).second)
        constructs_.insert(nth + " with shared memory");
    }
  }

  std::set<std::string> constructs_;
  // The id of the first tensor storage created in the latest compiled call. A lower id means that
  // the storage existed before the call, so a write to it counts as a write to an argument.
  StorageId first_compiled_storage_{};
  int compiled_calls_ = 0;
};

}  // namespace

std::unique_ptr<ProgramObserver> observe_op_interactions() {
  return std::make_unique<OpInteractionObserver>();
}

std::unique_ptr<ProgramObserver> observe_construct_pairs() {
  return std::make_unique<ConstructPairObserver>();
}

}  // namespace gradiff
