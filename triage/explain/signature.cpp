#include "triage/explain/signature.h"

#include <fmt/core.h>

#include <set>

#include "runtime/native/engine.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// conv1d and conv2d share their code, and so their bugs.
std::string without_rank(const std::string& op) {
  const bool has_rank = op.ends_with("1d") || op.ends_with("2d") || op.ends_with("3d");
  return has_rank ? op.substr(0, op.size() - 2) : op;
}

// Whether the ops matter, or any would do, as when a gradient is zeros instead of None.
bool depends_on_ops(const Divergence& divergence) {
  return divergence.kind != DivergenceKind::kState &&
         divergence.symptom.find("None") == std::string::npos &&
         divergence.symptom.find("requires_grad") == std::string::npos;
}

}  // namespace

std::vector<std::string> signature_terms(const Program& program, bool with_ops) {
  std::set<std::string> names;
  std::set<Name> called;
  for_each_statement(program, [&](const Statement& statement) {
    const Op& op = *statement.op;
    if (op.form == Form::kTensorOp) {
      if (op.has(Trait::kInPlace) && (is_plain(op) || !with_ops)) names.insert("a write");
      if (with_ops && !is_plain(op)) names.insert(without_rank(op.name));
    } else if (statement.is("config")) {
      for (size_t i = 0; i < op.params.size(); ++i) {
        if (!statement.has_default(i)) names.insert(op.params[i].name);
      }
    } else if (statement.is("backward") || statement.is("grad")) {
      if (statement.flag("create_graph")) names.insert("create_graph");
      if (statement.is("backward") && statement.flag("compiled")) names.insert("compiled_autograd");
    } else if (statement.is("call")) {
      if (!called.insert(statement["function"].name()).second) names.insert("a second call");
      if (std::ranges::any_of(statement["arguments"].items(), &Value::is_number))
        names.insert("a number argument");
    } else if (statement.is("compile")) {
      if (statement["dynamic"] == true) names.insert("dynamic");
    } else if (op.form != Form::kDeclaration && !statement.is("module")) {
      names.insert(op.name);
    }
  });
  return {names.begin(), names.end()};
}

std::string Signature::id(Device device) const {
  return content_name(fmt::format("{} {} {}", kSignatureVersion, name_of(device), text));
}

bool is_recognised_early(const Divergence& divergence, const std::string& cause) {
  return !cause.empty() || divergence.kind == DivergenceKind::kException;
}

Signature signature_of(const Program& program, const Target& target, const Divergence& divergence,
                       const std::string& cause, const std::string& first_backend) {
  std::string title = cause.empty() ? divergence.symptom : cause;
  const bool is_early = is_recognised_early(divergence, cause);
  if (!is_early) {
    const std::vector<std::string> names = signature_terms(program, depends_on_ops(divergence));
    if (!names.empty()) title += ": " + join(names);
  }
  if (std::ranges::any_of(target.settings, &Setting::is_native)) title = "(planted) " + title;
  const std::string system = target.is_native() ? " in the native engines" : "";
  const std::string reference = target.reference.empty() ? "" : " against " + target.reference;
  // The id keeps the words that it has always had.
  const std::string shown =
      target.is_native() ? replace_all(title, "when compiled", "in native") : title;
  return {shown, title + (is_early ? system : " from " + first_backend) + reference};
}

std::vector<std::string> contents(const Program& program) {
  std::set<std::string> names;
  for_each_statement(program, [&](const Statement& statement) {
    names.insert(statement.op->name);
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Param& param = statement.op->params[i];
      if (param.default_value && !statement.has_default(i)) names.insert(param.name);
    }
  });
  return {names.begin(), names.end()};
}

bool is_plain(const Op& op) {
  return contains(std::array{"clone", "mul", "sin", "add", "sum", "mul_", "add_"}, op.name);
}

}  // namespace gradiff
