#include "program/python/python_names.h"

#include <set>
#include <string_view>

#include "program/python/distributions.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kClassSuffix = "_module";
constexpr std::string_view kUserPrefix = "user";

constexpr std::string_view kPythonKeywords =
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield";

// All of Python's builtin functions and types are reserved, since the bytecode that Dynamo writes
// may look any of them up.
constexpr std::string_view kBuiltins =
    "abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod "
    "compile complex delattr dict dir divmod enumerate eval exec filter float format frozenset "
    "getattr globals hasattr hash hex id input int isinstance issubclass iter len list locals map "
    "max memoryview min next object oct open ord pow print property range repr reversed round set "
    "setattr slice sorted staticmethod str sum super tuple type vars zip "
    "AssertionError AttributeError Ellipsis Exception ImportError IndexError NotImplemented "
    "RuntimeError";

constexpr std::string_view kNamesInLiftedSource =
    "F backward checkpoint ctx device forward grads inputs_are_made pkgutil run self torch "
    // The next names are reserved because the Python helpers that make input tensors use them.
    "count dim exponent high order pick rand seed shape sign special value values";

constexpr std::string_view kNamesInRepros =
    "Float64 args compiled eager error exact finite func is_float kwargs observe result results "
    "sys t types "
    // These names occur in the part of a repro that starts Triton's interpreter.
    "folder give_up main name package pathlib reason source tempfile triton_on_cpu "
    // These are the globals of the part that checks a custom op.
    "bind calls copied fault faults "
    // These are the globals of the part that exports.
    "Any Callable NotExportedError compile_by_export functools itertools os";

bool is_reserved(const std::string& name) {
  static const std::set<std::string> reserved = [] {
    std::set<std::string> all;
    for (const auto words : {kPythonKeywords, kBuiltins, kNamesInLiftedSource, kNamesInRepros}) {
      for (const std::string& word : split(words, ' ')) all.insert(word);
    }
    for (const Distribution& distribution : distributions()) all.insert(distribution.name);
    return all;
  }();
  return reserved.contains(name) || name.ends_with(kClassSuffix);
}

// Whether the name gets the prefix "user" in Python. Names with a leading underscore are gradiff's,
// so a program's "_x" becomes "user_x". To avoid a clash, its "user_x" becomes "useruser_x".
bool needs_prefix(std::string_view name) {
  while (name.starts_with(kUserPrefix)) name.remove_prefix(kUserPrefix.size());
  return name.starts_with('_');
}

}  // namespace

std::string python_name(const Name& name) {
  const std::string shown = needs_prefix(name) ? std::string(kUserPrefix) + name : name;
  // A reserved name such as "lambda" is renamed to "lambda_". To keep names distinct, "lambda_"
  // then becomes "lambda__".
  return is_reserved(shown.substr(0, shown.find_last_not_of('_') + 1)) ? shown + "_" : shown;
}

bool is_python_keyword(const std::string& word) {
  return contains(split(kPythonKeywords, ' '), word);
}

std::string module_class_name(const Name& name) {
  return python_name(name) + std::string(kClassSuffix);
}

std::string attribute_name(const Name& name, bool is_parameter) {
  return (is_parameter ? "param_" : "buffer_") + name;
}

}  // namespace gradiff
