#include "fuzz/feedback/program_features.h"

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/text.h"

namespace gradiff {
namespace {

std::string_view autocast_name(Autocast autocast) { return autocast ? name_of(*autocast) : "off"; }

std::string describe_context(const Context& context) {
  return fmt::format("{} {} {} {} {}", autocast_name(context.autocast()), context.grad,
                     context.inference, context.in_callback, context.compiled_autograd);
}

// Calls a given function on each statement, and collects the ids of the feedback signals that the
// function adds. Tensor ops outside compiled functions are skipped.
class StatementObserver final : public ProgramObserver {
 public:
  using AddIds = void (*)(const Statement&, const Checker&, std::vector<uint64_t>& ids);

  explicit StatementObserver(AddIds add_ids) : add_ids_(add_ids) {}

  void after(const Statement& statement, const Checker& checker) override {
    if (statement.op->form != Form::kTensorOp || !checker.context().compiled.empty())
      add_ids_(statement, checker, ids_);
  }

  std::vector<uint64_t> finish(const Checker& /*checker*/) override { return std::move(ids_); }

 private:
  AddIds add_ids_;
  std::vector<uint64_t> ids_;
};

void add_op_dtype(const Statement& statement, const Checker& checker, std::vector<uint64_t>& ids) {
  if (statement.op->form != Form::kTensorOp || statement.results.empty()) return;
  const DType dtype = checker.tensor(statement.results[0]).dtype;
  ids.push_back(hash64(op_name(statement) + std::string(name_of(dtype))));
}

void add_options(const Statement& statement, const Checker& /*checker*/,
                 std::vector<uint64_t>& ids) {
  const Op& op = *statement.op;
  for (size_t i = 0; i < op.params.size(); ++i) {
    if (!statement.has_default(i)) ids.push_back(hash64(op.name + op.params[i].name));
  }
}

void add_context(const Statement& statement, const Checker& checker, std::vector<uint64_t>& ids) {
  const Op& op = *statement.op;
  const std::string& kind = op.form == Form::kTensorOp ? op.group : op.name;
  ids.push_back(hash64(kind + describe_context(checker.context())));
}

class BackwardObserver final : public ProgramObserver {
 public:
  std::vector<uint64_t> finish(const Checker& checker) override {
    std::vector<uint64_t> ids;
    for (const BackwardStep& step : checker.facts().backward_steps) {
      if (step.forward.compiled.empty()) continue;
      ids.push_back(hash64(
          fmt::format("{} {} {} {}", step.op->group, autocast_name(step.forward.around_compiled),
                      autocast_name(step.forward.autocast()), describe_context(step.backward))));
    }
    return ids;
  }
};

}  // namespace

std::unique_ptr<ProgramObserver> observe_op_dtypes() {
  return std::make_unique<StatementObserver>(add_op_dtype);
}

std::unique_ptr<ProgramObserver> observe_options() {
  return std::make_unique<StatementObserver>(add_options);
}

std::unique_ptr<ProgramObserver> observe_contexts() {
  return std::make_unique<StatementObserver>(add_context);
}

std::unique_ptr<ProgramObserver> observe_backward_contexts() {
  return std::make_unique<BackwardObserver>();
}

}  // namespace gradiff
