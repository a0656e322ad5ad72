#include "program/python/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "program/ir/edit.h"
#include "program/python/python_names.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {

PythonWriter::PythonWriter(const Program& program, const Target& target,
                           std::vector<const Function*> functions)
    : program_(program), target_(target), functions_(std::move(functions)) {}

void PythonWriter::line(const std::string& text) {
  for (const std::string& part : split(text, '\n')) {
    text_ += part.empty() ? "\n" : std::string(depth_ * 4, ' ') + part + "\n";
  }
}

void PythonWriter::suite(const std::string& header, const std::function<void()>& body) {
  line(header);
  const size_t before = text_.size();
  ++depth_;
  body();
  if (text_.size() == before) line("pass");
  --depth_;
}

void PythonWriter::write(const Statement& statement) {
  if (statement.op->lift) return statement.op->lift(*this, statement);
  if (statement.op->form != Form::kScope) return assign(statement, spell(statement).text());
  suite(spell(statement).text(), [&] { write(statement.body); });
}

void PythonWriter::write(const Block& block) {
  for (const Statement& statement : block) write(statement);
}

void PythonWriter::assign(const Statement& statement, const std::string& expression) {
  line(statement.results.empty() ? expression : list(statement.results) + " = " + expression);
}

void PythonWriter::define(const Function& function) {
  current_ = &function;
  const Statement* definer = nullptr;
  for (const Statement& wrapper : function.wrappers) {
    const WrapperHooks& hooks = wrapper.op->wrapper;
    if (hooks.decorate) hooks.decorate(*this, wrapper, function);
    if (hooks.define) definer = &wrapper;
  }
  if (definer != nullptr) {
    definer->op->wrapper.define(*this, *definer, function);
  } else {
    write_def(name(function.name), "", function);
  }
  current_ = nullptr;
}

void PythonWriter::write_def(const std::string& def_name, const std::string& receiver,
                             const Function& function,
                             const std::vector<std::string>& closing_lines) {
  suite(def_header(def_name, receiver, function.params), [&] {
    if (closing_lines.empty() && write_with_result_inlined(function)) return;
    write(function.body);
    for (const std::string& closing : closing_lines) line(closing);
    if (!function.returns.empty()) line("return " + list(function.returns));
  });
}

bool PythonWriter::write_with_result_inlined(const Function& function) {
  if (function.body.empty() || function.returns.size() != 1) return false;
  const Statement& last = function.body.back();
  if (last.op->form != Form::kTensorOp || last.op->lift || last.results != function.returns)
    return false;
  const std::string expression = spell(last).text();
  if (contains(expression, '\n')) return false;
  std::for_each(function.body.begin(), function.body.end() - 1,
                [&](const Statement& each) { write(each); });
  line("return " + expression);
  return true;
}

std::string PythonWriter::take() { return std::exchange(text_, ""); }

void PythonWriter::add_import(const std::string& statement) { append_unique(imports_, statement); }

void PythonWriter::add_setting(const std::string& assignment) {
  // If this exact assignment was added before, move it to the end, so that it overrides any other
  // value that the setting was given in between.
  std::erase(settings_, assignment);
  settings_.push_back(assignment);
  // A setting such as `torch._inductor.config.x` needs an import of its config module, because
  // `import torch` alone does not load that module.
  const size_t end = assignment.find(".config.");
  if (end < assignment.find(' ')) add_import("import " + assignment.substr(0, end) + ".config");
}

void PythonWriter::add_helper(const std::string& definition) {
  append_unique(helpers_, definition);
}

void PythonWriter::add_definition(const std::string& definition) {
  append_unique(definitions_, definition);
}

std::string PythonWriter::name(const Name& name) const {
  const auto found = spellings_.find(name);
  return found == spellings_.end() ? python_name(name) : found->second;
}

std::string PythonWriter::list(const std::vector<Name>& names) const {
  return join(map_to_vector(names, [&](const Name& each) { return name(each); }));
}

Spelling PythonWriter::spell(const Statement& statement) const {
  return {statement, target_, [this](const Name& each) { return name(each); }};
}

void PythonWriter::with_spellings(std::map<Name, std::string> spellings,
                                  const std::function<void()>& body) {
  spellings_.swap(spellings);
  body();
  spellings_.swap(spellings);
}

void PythonWriter::with_variable(const std::string& prefix,
                                 const std::function<void(const std::string&)>& body) {
  body(prefix + std::to_string(variables_++));
  --variables_;
}

std::string def_header(const std::string& name, const std::string& receiver,
                       const std::vector<Name>& params) {
  std::vector<std::string> all = map_to_vector(params, python_name);
  if (!receiver.empty()) all.insert(all.begin(), receiver);
  return fmt::format("def {}({}):", name, join(all));
}

std::vector<Name> module_state(const Program& program, const Function& function) {
  if (!function.has(Trait::kModule)) return {};
  return filter(free_names(function),
                [&](const Name& each) { return find_input(program, each) != nullptr; });
}

}  // namespace gradiff
