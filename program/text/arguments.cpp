#include "program/text/arguments.h"

#include <fmt/core.h>

#include <cstdlib>

#include "program/check/checker.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

using Converted = std::optional<Value>;

std::string expectation(const Domain& domain) {
  switch (domain.kind) {
    case Kind::kTensor:
      return "a tensor's name";
    case Kind::kTensors:
      return "a list of tensors' names";
    case Kind::kOperand:
    case Kind::kOperands:
      return "a tensor's name or a number";
    case Kind::kNumber:
      return "a number";
    case Kind::kNumbers:
      return "a list of numbers";
    case Kind::kInteger:
      return fmt::format("an integer, of size at most {}", limits::kAttribute);
    case Kind::kBound:
      return "an integer or none";
    case Kind::kIntegers:
      return fmt::format("an integer or a list of them, of size at most {}", limits::kAttribute);
    case Kind::kFlag:
      return "true or false";
    case Kind::kDType:
      return "a dtype such as f32, bf16, f16, f64, i64 or bool";
    case Kind::kWord:
      return "one of " + join(domain.words);
    case Kind::kWords:
      return fmt::format("{}, {} or a list of {}", domain.words[0], domain.words[1],
                         join({domain.words.begin() + 1, domain.words.end()}));
    case Kind::kText:
      return "quoted text";
    case Kind::kName:
      break;
  }
  return "a name";
}

Converted when(bool accepted, const Value& value) {
  return accepted ? Converted(value) : std::nullopt;
}

Converted to_word(const Value& value) {
  if (value.is<Ref>()) return Word{value.name()};
  // The parser reads `none` as the absent value. This parameter expects a word, so turn it back
  // into the word "none", as in `reduction=none`.
  return value.is_none() ? Converted("none") : when(value.is<Word>(), value);
}

Converted to_dtype(const Value& value) {
  const Converted word = to_word(value);
  const auto dtype = word ? find_dtype(word->word()) : std::nullopt;
  return dtype ? Converted(*dtype) : std::nullopt;
}

Converted to_choice(const Value& value, const std::vector<std::string>& words) {
  const Converted word = to_dtype(value) ? to_dtype(value) : to_word(value);
  return word && contains(words, word->word()) ? word : std::nullopt;
}

template <class Convert>
Converted to_list(const Value& value, Convert convert) {
  if (!value.is<Value::List>()) return std::nullopt;
  Value::List items;
  for (const Value& item : value.as<Value::List>()) {
    const Converted converted = convert(item);
    if (!converted) return std::nullopt;
    items.push_back(*converted);
  }
  return items;
}

Converted to_attribute(const Value& value) {
  return when(value.is<int64_t>() && std::abs(value.number()) <= limits::kAttribute, value);
}

Converted to_ref(const Value& value) { return when(value.is<Ref>(), value); }
Converted to_number(const Value& value) {
  return when(value.is_number() || value.is<bool>(), value);
}
Converted to_operand(const Value& value) { return value.is<Ref>() ? value : to_number(value); }

// Converts an argument that is a word or a list of words, such as `backward_autocast`. `words[0]`
// (`same_as_forward`) may only stand alone, `words[1]` (`off`) may stand alone or in a list, and
// the rest (`bf16`, `f16`) only in a list.
Converted to_words(const Value& value, const std::vector<std::string>& words) {
  if (!value.is<Value::List>()) return to_choice(value, {words[0], words[1]});
  if (value.items().empty()) return std::nullopt;
  return to_list(value, [&](const Value& item) {
    return to_choice(item, {words.begin() + 1, words.end()});
  });
}

Converted convert(const Param& param, const Value& value) {
  if (value.is_none() && param.default_value == kNone) return value;
  switch (param.domain.kind) {
    case Kind::kTensor:
    case Kind::kName:
      return to_ref(value);
    case Kind::kTensors:
      return to_list(value.is<Ref>() ? Value(value.items()) : value, to_ref);
    case Kind::kOperand:
    case Kind::kNumber:
      return to_operand(value);
    case Kind::kOperands:
      return to_list(value, to_operand);
    case Kind::kNumbers:
      return to_list(value, to_number);
    case Kind::kInteger:
      // A seed may be any int64. Other integer arguments are limited so that computing a shape
      // cannot overflow, but no shape depends on a seed.
      if (param.name == "seed") return when(value.is<int64_t>(), value);
      return value.is<Ref>() && param.name != "dim" ? value : to_attribute(value);
    case Kind::kBound:
      return value.is_none() ? value : to_attribute(value);
    case Kind::kIntegers:
      return value.is<Value::List>() ? to_list(value, to_attribute) : to_attribute(value);
    case Kind::kFlag:
      return when(value.is<bool>(), value);
    case Kind::kDType:
      return to_dtype(value);
    case Kind::kWord:
      return to_choice(value, param.domain.words);
    case Kind::kWords:
      return to_words(value, param.domain.words);
    case Kind::kText:
      break;
  }
  return to_word(value);
}

class Binder {
 public:
  explicit Binder(const Op& op) : op_(op), bound_(op.params.size()) {}

  void take(const TypedArgument& argument) {
    if (argument.keyword) return bind(keyword_index(argument), argument.value, argument.location);
    if (const auto flag = flag_index(argument.value)) return bind(*flag, true, argument.location);
    if (next_ == op_.params.size()) {
      fail("expected no more arguments than " + signature(op_), argument.location);
    }
    const size_t index = next_++;
    bind(index, argument.value, argument.location);
  }

  std::vector<Value> finish(Location call) const {
    std::vector<Value> values;
    for (size_t i = 0; i < bound_.size(); ++i) {
      const Param& param = op_.params[i];
      if (!bound_[i] && !param.default_value) {
        fail(fmt::format("expected the argument {}, as in {}", param.name, signature(op_)), call);
      }
      values.push_back(bound_[i] ? *bound_[i] : *param.default_value);
    }
    return values;
  }

 private:
  [[noreturn]] void fail(const std::string& message, Location location) const {
    throw ProgramError(op_.name + ": " + message, location);
  }

  size_t keyword_index(const TypedArgument& argument) const {
    if (const auto index = op_.find_param(*argument.keyword)) return *index;
    const auto names = map_to_vector(op_.params, [](const Param& param) { return param.name; });
    fail(fmt::format("expected a parameter of {}, not '{}'{}", signature(op_), *argument.keyword,
                     suggestion(*argument.keyword, names)),
         argument.location);
  }

  std::optional<size_t> flag_index(const Value& value) const {
    const bool still_required = next_ < op_.params.size() && !op_.params[next_].default_value;
    if (!value.is<Ref>() || still_required) return std::nullopt;
    const auto index = op_.find_param(value.name());
    return index && op_.params[*index].domain.kind == Kind::kFlag ? index : std::nullopt;
  }

  void bind(size_t index, const Value& value, Location location) {
    const Param& param = op_.params[index];
    if (bound_[index]) fail(fmt::format("expected {} only once", param.name), location);
    bound_[index] = convert(param, value);
    if (bound_[index]) return;
    constexpr size_t kLongest = 40;
    fail(fmt::format("expected {} to be {}, not {}", param.name, expectation(param.domain),
                     printable(to_string(value).substr(0, kLongest))),
         location);
  }

  const Op& op_;
  std::vector<Converted> bound_;
  size_t next_ = 0;
};

}  // namespace

std::vector<Value> bind_arguments(const Op& op, const std::vector<TypedArgument>& typed,
                                  Location call) {
  Binder binder(op);
  for (const TypedArgument& argument : typed) binder.take(argument);
  return binder.finish(call);
}

}  // namespace gradiff
