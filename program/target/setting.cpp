#include "program/target/setting.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/target/setting_trust.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

bool is_dotted_name(const std::string& text) {
  return std::ranges::all_of(split(text, '.'), [](const std::string& part) {
    return !part.empty() && std::isdigit(static_cast<unsigned char>(part[0])) == 0 &&
           std::ranges::all_of(part,
                               [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  });
}

// Turns a setting's value into a Python literal. Anything but a number, a bool or None becomes a
// string, so that it can never run as code.
std::string python_literal(const std::string& text) {
  if (text == "true" || text == "True") return "True";
  if (text == "false" || text == "False") return "False";
  if (text == "none" || text == "None") return "None";
  if (text.find_first_not_of("+-.0123456789e") == std::string::npos &&
      text.find_first_of("0123456789") != std::string::npos)
    return text;
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return python_quote(quoted ? text.substr(1, text.size() - 2) : text);
}

Setting parse_setting(const std::string& text, std::string_view source) {
  const size_t equals = text.find('=');
  const std::string key = text.substr(0, equals);
  if (equals == std::string::npos || !is_dotted_name(key)) {
    throw InputError(
        fmt::format("{}: expected KEY=VALUE, as in inductor.epilogue_fusion=False, not '{}'",
                    source, printable(text)));
  }
  if (Setting plain{key, text.substr(equals + 1)}; plain.is_native()) return plain;
  const std::string value = python_literal(text.substr(equals + 1));
  if (key.starts_with("torch.") && key.find(".config.") != std::string::npos) return {key, value};
  for (const std::string package : {"dynamo.", "functorch.", "inductor."}) {
    if (key.starts_with(package))
      return {"torch._" + package + "config." + key.substr(package.size()), value};
  }
  return {"torch._inductor.config." + key, value};
}

}  // namespace

Setting read_setting(const std::string& text, std::string_view source) {
  Setting setting = parse_setting(text, source);
  if (is_plain_data(setting)) return setting;
  throw InputError(fmt::format(
      "{}: the setting {} could choose a program to run or a file to write, so a file may not "
      "hold it; only --config may give it",
      source, printable(text)));
}

Setting read_config_argument(const std::string& text) { return parse_setting(text, "--config"); }

}  // namespace gradiff
