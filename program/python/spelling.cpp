#include "program/python/spelling.h"

#include <fmt/core.h>

#include <cmath>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {

std::string Spelling::text() const {
  const Op& op = *statement_.op;
  if (op.speller) return op.speller(*this);
  return op.python.find_first_of("{(:") == std::string::npos ? call() : fill(op.python);
}

std::string Spelling::operator[](std::string_view param) const {
  return argument(statement_.op->index_of(param));
}

std::vector<std::string> Spelling::items(std::string_view param) const {
  const Kind kind = statement_.op->params[statement_.op->index_of(param)].domain.kind;
  return map_to_vector(value(param).items(), [&](const Value& item) { return spell(item, kind); });
}

std::string Spelling::fill(std::string_view pattern) const {
  const std::vector<Param>& params = statement_.op->params;
  std::string text;
  size_t done = 0;
  for (size_t open = pattern.find('{'); open != std::string::npos; open = pattern.find('{', done)) {
    const size_t close = pattern.find('}', open);
    const std::string_view field = pattern.substr(open + 1, close - open - 1);
    text += pattern.substr(done, open - done);
    done = close + 1;
    if (field == "device") {
      text += target_.device_in_python();
    } else if (field != "...") {
      text += (*this)[field];
    } else {
      for (size_t i = 0; i < params.size(); ++i) {
        const bool mentioned = pattern.find("{" + params[i].name + "}") != std::string::npos;
        if (params[i].default_value && !mentioned) text += keyword(i);
      }
    }
  }
  text += pattern.substr(done);
  return replace_all(text, "(, ", "(");
}

std::string Spelling::keywords(std::initializer_list<std::string_view> params) const {
  std::string text;
  for (const std::string_view param : params) text += keyword(statement_.op->index_of(param));
  return text;
}

std::string Spelling::subscript(const std::string& index) const {
  const int64_t dim = value("dim").as<int64_t>();
  std::vector<std::string> parts(dim < 0 ? -dim - 1 : dim, ":");
  if (dim < 0) {
    parts.insert(parts.begin(), {"...", index});
  } else {
    parts.push_back(index);
  }
  return fmt::format("{}[{}]", argument(0), join(parts));
}

std::string Spelling::range() const {
  const auto bound = [&](std::string_view param) {
    return value(param).is_none() ? "" : (*this)[param];
  };
  return bound("start") + ":" + bound("end") + (value("step") == 1 ? "" : ":" + (*this)["step"]);
}

std::string Spelling::spell(const Value& value, Kind kind) const {
  if (value.is_none()) return "None";
  if (value.is<bool>()) return value.as<bool>() ? "True" : "False";
  if (value.is<Ref>()) return namer_(value.name());
  if (value.is<Value::List>()) {
    const auto spell_item = [&](const Value& item) { return spell(item, kind); };
    return "[" + join(map_to_vector(value.items(), spell_item)) + "]";
  }
  if (value.is<Word>()) {
    if (kind != Kind::kDType) return python_quote(value.word());
    return fmt::format("torch.{}", torch_name(find_dtype(value.word()).value()));
  }
  if (std::isfinite(value.number())) return to_string(value);
  return fmt::format("float(\"{}\")", to_string(value));
}

std::string Spelling::argument(size_t index) const {
  return spell(statement_.args[index], statement_.op->params[index].domain.kind);
}

std::string Spelling::keyword(size_t index) const {
  if (statement_.has_default(index)) return "";
  return fmt::format(", {}={}", statement_.op->params[index].name, argument(index));
}

std::string Spelling::call() const {
  const Op& op = *statement_.op;
  const bool is_method = op.python.starts_with('.');
  std::string arguments;
  for (size_t i = is_method ? 1 : 0; i < op.params.size(); ++i) {
    arguments += op.params[i].default_value ? keyword(i) : ", " + argument(i);
  }
  return fmt::format("{}{}({})", is_method ? argument(0) : "", op.python,
                     arguments.empty() ? "" : arguments.substr(2));
}

}  // namespace gradiff
