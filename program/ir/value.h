#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "program/ir/dtype.h"

namespace gradiff {

using Name = std::string;

// An argument that is a fixed word, such as the dtype `bf16` or the reduction `mean`, or a quoted
// string. Unlike a `Ref`, it does not refer to anything that the program defines.
struct Word {
  std::string text;
  bool operator==(const Word&) const = default;
};

// A use of a name that the program defines.
struct Ref {
  Name name;
  bool operator==(const Ref&) const = default;
};

// An argument of a statement. The constructors are implicit, so that code can pass a plain `1.0`,
// `true` or `"mean"` where a Value is expected.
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
  // Views any value as a list: `none` has no items, and a single value is its own only item.
  List items() const;

  // Real numbers compare by their bits, so NaN equals NaN and -0.0 differs from 0.0.
  bool operator==(const Value& other) const;

 private:
  std::variant<std::monostate, bool, int64_t, double, Word, Ref, List> data_;
};

inline const Value kNone;

Value refs(const std::vector<Name>& names);

// Formats the value as `.prog` files spell it. A real number reads back with the same bits.
std::string to_string(const Value& value);

}  // namespace gradiff
