#include <fmt/core.h>

#include "program/text/lexer.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

std::string print_option(const Param& param, const Value& value) {
  if (param.domain.kind == Kind::kFlag && value == true) return param.name;
  if (param.domain.kind == Kind::kText && value.is<Word>() && constant_named(value.word()))
    return fmt::format("{}=\"{}\"", param.name, value.word());
  return param.name + "=" + to_string(value);
}

std::string print_arguments(const Statement& statement) {
  const std::vector<Param>& params = statement.op->params;
  std::vector<std::string> parts;
  for (size_t i = 0; i < params.size(); ++i) {
    const Value& value = statement.args[i];
    if (!params[i].default_value) {
      parts.push_back(to_string(value));
    } else if (!statement.has_default(i)) {
      parts.push_back(print_option(params[i], value));
    }
  }
  return join(parts);
}

void print_block(const Block& block, const std::string& indent, std::string& text) {
  for (const Statement& statement : block) {
    text += indent + print(statement);
    if (statement.op->form == Form::kScope) {
      text += " {\n";
      print_block(statement.body, indent + "  ", text);
      text += indent + "}";
    }
    text += "\n";
  }
}

void print_function(const Function& function, std::string& text) {
  text += fmt::format("\ndef {}({})", function.name, join(function.params));
  for (const Statement& wrapper : function.wrappers) text += " " + print(wrapper);
  text += " {\n";
  print_block(function.body, "  ", text);
  if (!function.returns.empty()) text += "  return " + join(function.returns) + "\n";
  text += "}\n";
}

}  // namespace

std::string print(const Statement& statement) {
  const std::string results = statement.results.empty() ? "" : join(statement.results) + " = ";
  if (statement.op->printer) return results + statement.op->printer(statement);
  const Form form = statement.op->form;
  const std::string arguments = print_arguments(statement);
  if (arguments.empty() && (form == Form::kScope || form == Form::kWrapper)) {
    return statement.op->name;
  }
  return fmt::format("{}{}({})", results, statement.op->name, arguments);
}

std::string print(const Program& program) {
  std::string text = fmt::format("gradiff {}\n", kProgramFormat);
  print_block(program.expectations, "", text);
  if (!program.expectations.empty()) text += "\n";
  print_block(program.declarations, "", text);
  for (const Function& function : program.functions) print_function(function, text);
  if (!program.main.empty()) text += "\n";
  print_block(program.main, "", text);
  return text;
}

}  // namespace gradiff
