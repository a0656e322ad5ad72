#include "triage/identify/program_terms.h"

#include <algorithm>
#include <array>
#include <set>

#include "program/ir/edit.h"
#include "support/containers.h"

namespace gradiff {
namespace {

// Strips "1d", "2d" or "3d" from an op's name. Ops such as conv1d and conv2d share their code, and
// so their bugs, and should give a finding the same signature.
std::string without_rank(const std::string& op) {
  const bool has_rank = op.ends_with("1d") || op.ends_with("2d") || op.ends_with("3d");
  return has_rank ? op.substr(0, op.size() - 2) : op;
}

}  // namespace

std::vector<std::string> signature_terms(const Program& program, bool with_ops) {
  std::set<std::string> names;

  for_each_statement(program, [&](const Statement& statement) {
    const Op& op = *statement.op;
    if (op.form == Form::kTensorOp) {
      if (op.has(Trait::kInPlace) && (is_plain(op) || !with_ops)) names.insert("a write");
      if (with_ops && !is_plain(op)) names.insert(without_rank(op_name(statement)));
    } else if (op.signature_terms) {
      for (std::string& term : op.signature_terms(statement, program))
        names.insert(std::move(term));
    } else {
      names.insert(op.name);
    }
  });
  return {names.begin(), names.end()};
}

std::vector<std::string> names_used(const Program& program) {
  std::set<std::string> names;
  for_each_statement(program, [&](const Statement& statement) {
    names.insert(op_name(statement));
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Param& param = statement.op->params[i];
      if (param.default_value && !statement.has_default(i)) names.insert(param.name);
    }
  });
  return {names.begin(), names.end()};
}

bool has_chained_results(const Program& program) {
  return std::ranges::any_of(program.functions, [](const Function& function) {
    std::vector<Name> from_a_result;
    for_each_statement(function.body, [&](const Statement& statement) {
      for_each_use(statement, [&](const Name& used) {
        if (contains(function.returns, used) || contains(from_a_result, used))
          append(from_a_result, statement.results);
      });
    });
    return function.has(Trait::kCompiles) &&
           std::ranges::any_of(function.returns,
                               [&](const Name& name) { return contains(from_a_result, name); });
  });
}

bool asks_gradient_of_result(const Program& program) {
  std::vector<Name> results;
  bool asks = false;
  for_each_statement(program.main, [&](const Statement& each) {
    if (each.has(Trait::kCall)) append(results, each.results);
    if (!each.has(Trait::kDifferentiates)) return;
    for (const Value& input : each["inputs"].items()) asks |= contains(results, input.name());
  });
  return asks;
}

bool has_unused_op(Program program) {
  make_names_unique(program);
  const auto is_wanted = [&](const Name& result) { return is_used(program, result); };
  bool found = false;
  for (const Function& function : program.functions) {
    for_each_statement(function.body, [&](const Statement& each) {
      const bool computes = is_pure_op(each) || (each.has(Trait::kCall) && !each.results.empty());
      found = found || (computes && std::ranges::none_of(each.results, is_wanted));
    });
  }
  return found;
}

bool is_plain(const Op& op) {
  return contains(std::array{"clone", "mul", "sin", "add", "sum", "mul_", "add_"}, op.name);
}

}  // namespace gradiff
