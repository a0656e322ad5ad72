#include "program/target/import.h"

#include <fmt/core.h>

#include <filesystem>
#include <regex>

#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

bool is_module_name(const std::string& text) {
  static const std::regex dotted_names(R"([A-Za-z_]\w*(\.[A-Za-z_]\w*)*)");
  constexpr size_t kLongestName = 255;
  return text.size() <= kLongestName && std::regex_match(text, dotted_names);
}

}  // namespace

std::string Import::in_python() const {
  if (!source.empty()) {
    const std::string escaped = replace_all(replace_all(source, "\\", "\\\\"), "\"", "\\\"");
    return fmt::format(
        "sys.modules[{0}] = type(sys)({0})\nexec(\"\"\"\n{1}\n\"\"\", vars(sys.modules[{0}]))\n",
        python_quote(module), escaped);
  }
  // An `import` statement would bind the module's name, which the program may use too.
  return fmt::format("sys.path.insert(0, {})\n__import__({})\n", python_quote(folder),
                     python_quote(module));
}

Import read_import(const std::string& argument) {
  namespace fs = std::filesystem;
  if (!argument.ends_with(".py") && is_module_name(argument))
    return {argument, fs::current_path(), argument};
  const auto refuse = [&](std::string_view reason) {
    return InputError(fmt::format("--import {}: {}", printable(argument), reason));
  };
  std::error_code ignored;
  fs::path file = fs::absolute(argument, ignored).lexically_normal();
  if (fs::is_directory(file, ignored)) file /= "__init__.py";
  if (!fs::is_regular_file(file, ignored))
    throw refuse("there is no such Python file or package, and it is not a module's name");
  const fs::path named = file.filename() == "__init__.py" ? file.parent_path() : file;
  const std::string module = named == file ? file.stem() : named.filename();
  if (file.extension() != ".py" || module.find('.') != std::string::npos)
    throw refuse("Python imports only a file that is named NAME.py, with no other dot");
  return {argument, named.parent_path(), module, file};
}

std::string module_of_backend(const std::string& backend) {
  const size_t colon = backend.find(':');
  if (colon == std::string::npos) return "";
  std::string module = backend.substr(0, colon);
  const std::string attribute = backend.substr(colon + 1);
  if (module.empty() || !is_module_name(attribute) || attribute.find('.') != std::string::npos) {
    throw InputError(
        fmt::format("expected a backend's name or MODULE:ATTRIBUTE, not '{}'", printable(backend)));
  }
  return module;
}

}  // namespace gradiff
