#include "program/ir/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

std::string real_to_string(double real) {
  if (std::isnan(real)) return "nan";
  const std::string text = fmt::format("{}", real);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

bool is_bare(const std::string& word) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
         std::ranges::all_of(word, in_name);
}

}  // namespace

double Value::number() const {
  if (is<bool>()) return as<bool>() ? 1 : 0;
  return is<int64_t>() ? static_cast<double>(as<int64_t>()) : as<double>();
}

Value::List Value::items() const {
  if (is<List>()) return as<List>();
  return List(is_none() ? 0 : 1, *this);
}

bool Value::operator==(const Value& other) const {
  if (!is<double>() || !other.is<double>()) return data_ == other.data_;
  return std::bit_cast<uint64_t>(as<double>()) == std::bit_cast<uint64_t>(other.as<double>());
}

Value refs(const std::vector<Name>& names) {
  return map_to_vector(names, [](const Name& name) { return Value(Ref{name}); });
}

std::string to_string(const Value& value) {
  if (value.is_none()) return "none";
  if (value.is<bool>()) return value.as<bool>() ? "true" : "false";
  if (value.is<int64_t>()) return std::to_string(value.as<int64_t>());
  if (value.is<double>()) return real_to_string(value.as<double>());
  if (value.is<Word>()) return is_bare(value.word()) ? value.word() : '"' + value.word() + '"';
  if (value.is<Ref>()) return value.name();
  const auto item_text = [](const Value& item) { return to_string(item); };
  return "[" + join(map_to_vector(value.as<Value::List>(), item_text)) + "]";
}

}  // namespace gradiff
