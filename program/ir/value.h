#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "program/ir/dtype.h"

namespace gradiff {

using Name = std::string;

// One of the words that a parameter knows: `bf16`, `mean`.
struct Word {
  std::string text;
  bool operator==(const Word&) const = default;
};

// A use of a name that the program defines.
struct Ref {
  Name name;
  bool operator==(const Ref&) const = default;
};

// An argument of a statement. Converts implicitly, so that op tables read like signatures.
class Value {
 public:
  using List = std::vector<Value>;

  Value() = default;
  Value(bool flag) : data_(flag) {}
  template <std::integral Integer>
  Value(Integer integer) : data_(static_cast<int64_t>(integer)) {}
  Value(double real) : data_(real) {}
  Value(const char* word) : data_(Word{word}) {}
  Value(Word word) : data_(std::move(word)) {}
  Value(DType dtype) : data_(Word{std::string(name_of(dtype))}) {}
  Value(Ref ref) : data_(std::move(ref)) {}
  Value(List list) : data_(std::move(list)) {}
  Value(const std::vector<int64_t>& integers) : data_(List(integers.begin(), integers.end())) {}

  bool is_none() const { return is<std::monostate>(); }
  bool is_number() const { return is<int64_t>() || is<double>(); }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }
  template <class T>
  const T& as() const {
    return std::get<T>(data_);
  }
  template <class T>
  T& as() {
    return std::get<T>(data_);
  }

  double number() const;
  const std::string& word() const { return as<Word>().text; }
  const Name& name() const { return as<Ref>().name; }
  // The items of a list, nothing for `none`, and otherwise the value itself.
  List items() const;

  // Reals compare by their bits: NaN equals NaN, and -0.0 is not 0.0.
  bool operator==(const Value& other) const;

 private:
  std::variant<std::monostate, bool, int64_t, double, Word, Ref, List> data_;
};

inline const Value kNone;

Value refs(const std::vector<Name>& names);

// As `.prog` files spell it. Reals read back exactly.
std::string to_string(const Value& value);

}  // namespace gradiff
