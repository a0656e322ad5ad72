#include "fuzz/search/interactions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "program/check/checker.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// "keepdim", "mode=bicubic": the options that are set, with their values where those are few.
std::vector<std::string> options_of(const Statement& statement) {
  std::vector<std::string> options;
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

// Follows a run of the checker.
class Survey {
 public:
  void before(const Statement& statement, const Checker& now) {
    if (statement.op->form == Form::kTensorOp) {
      if (!now.context().compiled.empty()) note_op(statement, now);
    } else if (statement.is("call")) {
      note_call(statement, now);
    } else if (statement.results.empty() || statement.op->form != Form::kDeclaration) {
      note_construct(statement, now);
    }
  }

  void after(const Statement& statement, const Checker& now) {
    if (statement.is("autocast_object") || statement.is("call")) return;
    bool is_constant = !now.context().compiled.empty();
    for (const TensorId id : tensors_used(statement, now)) is_constant &= constants_.contains(id);
    for (const Name& result : statement.results) {
      makers_[now.tensor_id(result)] = &statement;
      if (is_constant) constants_.insert(now.tensor_id(result));
    }
  }

  Interactions result() const {
    Interactions found{{of_ops_.begin(), of_ops_.end()}, {}};
    for (auto first = constructs_.begin(); first != constructs_.end(); ++first) {
      for (auto second = first; second != constructs_.end(); ++second)
        found.of_constructs.push_back(hash64(*first + " and " + *second));
    }
    return found;
  }

 private:
  static std::vector<TensorId> tensors_used(const Statement& statement, const Checker& now) {
    std::vector<TensorId> ids;
    for_each_use(statement, [&](const Name& used) {
      const Binding* binding = now.find(used);
      if (const auto* id = binding != nullptr ? std::get_if<TensorId>(binding) : nullptr)
        ids.push_back(*id);
    });
    return ids;
  }

  // What sets an operand apart, for an op that takes it.
  std::vector<std::string> traits_of(TensorId id, const Checker& now) const {
    const Tensor& tensor = now.facts()[id];
    std::vector<std::string> traits{std::string(name_of(tensor.dtype))};
    if (contains(tensor.shape, 1)) traits.emplace_back("size 1");
    if (!tensor.contiguous) traits.emplace_back("strided");
    if (constants_.contains(id)) traits.emplace_back("constant");
    const auto maker = makers_.find(id);
    if (maker == makers_.end()) return traits;
    const Statement& source = *maker->second;
    if (source.is("tensor")) {
      append(traits, {source["layout"].word(), source["values"].word()});
    } else {
      traits.push_back(source.op->has(Trait::kStrided) ? source.op->name : source.op->group);
    }
    return traits;
  }

  void note_op(const Statement& statement, const Checker& now) {
    const Op& op = *statement.op;
    const auto meets = [&](const std::string& what) {
      of_ops_.insert(hash64(op.name + " " + what));
    };
    for (const std::string& option : options_of(statement)) meets(option);
    const std::vector<TensorId> operands = tensors_used(statement, now);
    for (const TensorId id : operands) {
      for (const std::string& trait : traits_of(id, now)) meets(trait);
      if (now.facts()[id].dtype != now.facts()[operands[0]].dtype) meets("mixed dtypes");
      if (const auto maker = makers_.find(id); maker != makers_.end())
        of_ops_.insert(hash64(maker->second->op->name + " into " + op.group));
    }
    if (now.context().autocast()) meets("autocast");

    const std::string where = now.context().managed ? " managed" : "";
    if (op.has(Trait::kRandom)) constructs_.insert("random" + where);
    if (op.has(Trait::kInPlace)) {
      const bool is_argument = now.facts()[operands[0]].storage < first_compiled_storage_;
      constructs_.insert((is_argument ? "write to an argument" : "write") + where);
    }
  }

  void note_construct(const Statement& statement, const Checker& now) {
    const char* where = !now.context().compiled.empty() ? " compiled"
                        : compiled_calls_ > 0           ? " after a call"
                                                        : "";
    const std::vector<std::string> options = options_of(statement);
    if (options.empty()) constructs_.insert(statement.op->name + where);
    for (const std::string& option : options)
      constructs_.insert(fmt::format("{} {}{}", statement.op->name, option, where));
  }

  void note_call(const Statement& call, const Checker& now) {
    const Function& function = now.function(call["function"].name());
    const bool is_outermost =
        function.wrapper("compile") != nullptr && now.context().compiled.empty();
    for (const Statement& wrapper : function.wrappers) note_construct(wrapper, now);
    if (!is_outermost) return;
    first_compiled_storage_ = now.facts().graph.next_storage();
    const std::string nth = fmt::format("call {}", ++compiled_calls_);
    constructs_.insert(nth);
    if (std::ranges::any_of(call["arguments"].items(), &Value::is_number))
      constructs_.insert(nth + " with a number");
    std::set<StorageId> storages;
    for (const TensorId id : tensors_used(call, now)) {
      if (!storages.insert(now.facts()[id].storage).second)
        constructs_.insert(nth + " with shared memory");
    }
  }

  std::set<uint64_t> of_ops_;
  std::set<std::string> constructs_;
  std::map<TensorId, const Statement*> makers_;
  // Made within a compiled function from nothing, so that the compiler may fold them.
  std::set<TensorId> constants_;
  StorageId first_compiled_storage_{};
  int compiled_calls_ = 0;
};

}  // namespace

Interactions interactions_of(const Program& program, Device device) {
  Survey survey;
  Checker checker(program, device, Strictness::kLenient);
  checker.observe([&](const Statement& each, const Checker& now) { survey.before(each, now); },
                  [&](const Statement& each, const Checker& now) { survey.after(each, now); });
  try {
    checker.run_program();
  } catch (const ProgramError&) {
    return {};
  }
  return survey.result();
}

void Familiarity::add(const Interactions& interactions, int times) {
  for (const uint64_t each : interactions.of_ops) times_[each] += times;
  for (const uint64_t each : interactions.of_constructs) times_[each] += times;
}

double Familiarity::novelty(const std::vector<uint64_t>& interactions) const {
  double total = 0;
  for (const uint64_t each : interactions) {
    const auto found = times_.find(each);
    total += 1.0 / (1 + (found == times_.end() ? 0 : found->second));
  }
  return total;
}

}  // namespace gradiff
