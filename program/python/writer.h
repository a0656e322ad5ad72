#pragma once

// Turns a program into Python source. The writer knows the outline of a script. Each construct's
// record supplies the Python for that construct, through the public methods here.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "program/ir/program.h"
#include "program/python/spelling.h"

namespace gradiff {

// The parts of a call of one of the program's functions, which the function's wrappers may change.
struct PythonCall {
  std::string callee;
  std::vector<std::string> arguments;
  // An expression for a `with` statement around the call, or empty.
  std::string context_manager = {};
};

class PythonWriter {
 public:
  // `functions` lists the program's functions that are ever called, which are the ones to write.
  // `program` and `target` must outlive the writer.
  PythonWriter(const Program& program, const Target& target,
               std::vector<const Function*> functions);

  // Writes text at the current indentation. The text may span lines.
  void line(const std::string& text);
  // Writes `header`, and indents what `body` writes below it.
  void suite(const std::string& header, const std::function<void()>& body);
  void write(const Statement& statement);
  void write(const Block& block);
  // Writes `results = expression`, or only the expression if the statement names no result.
  void assign(const Statement& statement, const std::string& expression);
  // Writes the function's Python definition. That is a plain `def`, unless a wrapper such as
  // `module` writes a class instead.
  void define(const Function& function);
  // Writes a `def` with the function's body. `receiver` is a first parameter such as "self", or
  // empty. `closing_lines` come just before the `return`.
  void write_def(const std::string& def_name, const std::string& receiver, const Function& function,
                 const std::vector<std::string>& closing_lines = {});
  // Returns what has been written so far, and starts again with no text.
  std::string take();

  // `add_import`, `add_setting` and `add_helper` add an import, a config assignment or a helper
  // function to the script. Text that is added twice appears only once.
  void add_import(const std::string& statement);
  void add_setting(const std::string& assignment);
  void add_helper(const std::string& definition);
  // Adds a class or function that compiled code uses. Unlike a helper, it is not defined again for
  // each set of inputs, which would make Dynamo's guards fail.
  void add_definition(const std::string& definition);
  const std::vector<std::string>& definitions() const { return definitions_; }
  const std::vector<std::string>& imports() const { return imports_; }
  const std::vector<std::string>& settings() const { return settings_; }
  const std::vector<std::string>& helpers() const { return helpers_; }

  // The Python expression for one of the program's names.
  std::string name(const Name& name) const;
  // The expressions for several names, with commas between them.
  std::string list(const std::vector<Name>& names) const;
  Spelling spell(const Statement& statement) const;
  // While `body` runs, the names in `spellings` are written as the expressions given there.
  void with_spellings(std::map<Name, std::string> spellings, const std::function<void()>& body);
  // Gives `body` a variable name that starts with `prefix` and that no enclosing code is using.
  void with_variable(const std::string& prefix,
                     const std::function<void(const std::string&)>& body);

  const Program& program() const { return program_; }
  const Target& target() const { return target_; }
  const std::vector<const Function*>& functions() const { return functions_; }
  // The function whose definition is being written, or null at the top level.
  const Function* current_function() const { return current_; }

  // Whether the source asks the worker to check each opaque op: that it is an op, and that its
  // results have the types that the program states.
  bool checks_opaque_ops = false;

 private:
  // Writes a body that ends in `y = op(x)` and `return y` so that it ends in `return op(x)`. For
  // any other body, writes nothing and returns false.
  bool write_with_result_inlined(const Function& function);

  const Program& program_;
  const Target& target_;
  std::vector<const Function*> functions_;
  const Function* current_ = nullptr;
  std::map<Name, std::string> spellings_;
  int variables_ = 0;

  std::string text_;
  size_t depth_ = 0;
  std::vector<std::string> imports_;
  std::vector<std::string> settings_;
  std::vector<std::string> helpers_;
  std::vector<std::string> definitions_;
};

// The line "def name(receiver, a, b):". The receiver may be empty.
std::string def_header(const std::string& name, const std::string& receiver,
                       const std::vector<Name>& params);

// The inputs that a module reads without being passed them, which are its parameters and buffers.
// Empty for a function that is not a module.
std::vector<Name> module_state(const Program& program, const Function& function);

}  // namespace gradiff
