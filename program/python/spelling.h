#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// Produces the Python text for one statement and for its arguments.
class Spelling {
 public:
  using Namer = std::function<std::string(const Name&)>;

  Spelling(const Statement& statement, const Target& target, Namer namer)
      : statement_(statement), target_(target), namer_(std::move(namer)) {}

  // Spells the statement without the assignment to its results. The text may span lines.
  std::string text() const;

  const Value& value(std::string_view param) const { return statement_[param]; }
  bool flag(std::string_view param) const { return statement_.flag(param); }
  const Statement& statement() const { return statement_; }
  const Target& target() const { return target_; }

  // Returns the Python for the statement's argument named `param`.
  std::string operator[](std::string_view param) const;
  // Returns the Python for `value`. `kind` is the kind of parameter that it is passed to, which
  // decides whether a word such as `f32` becomes `torch.float32` or a string.
  std::string spell(const Value& value, Kind kind) const;

  // Returns the Python for each element of the list argument named `param`.
  std::vector<std::string> items(std::string_view param) const;

  // Fills in a Python template: `{dim}` becomes the argument `dim`, `{device}` the device, and
  // `{...}` the keyword arguments that the template does not mention.
  std::string fill(std::string_view pattern) const;
  // Gives ", name=value" for each of `params` whose argument is not the default.
  std::string keywords(std::initializer_list<std::string_view> params) const;
  // Subscripts the first operand with `index` along the argument `dim`, as in "x[:, 2:5]".
  std::string subscript(const std::string& index) const;
  // Spells the arguments `start`, `end` and `step` as a slice such as "2:5:2".
  std::string range() const;

 private:
  std::string argument(size_t index) const;
  std::string keyword(size_t index) const;
  std::string call() const;

  const Statement& statement_;
  const Target& target_;
  Namer namer_;
};

}  // namespace gradiff
