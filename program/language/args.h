#pragma once

#include <stdexcept>
#include <string_view>
#include <vector>

#include "program/language/op.h"

namespace gradiff {

// Thrown when a statement breaks a rule of its op. The checker adds the statement's position.
class RuleError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Strictness : uint8_t {
  // The checker refuses only what cannot be right. This suits programs that people write.
  kLenient,
  // The checker also refuses what may fail in eager or is undefined in PyTorch. This suits
  // generated programs.
  kStrict,
};

// Throws RuleError with the message "expected " + `expected`, unless `condition` holds.
void require(bool condition, std::string_view expected);

// A statement's arguments, with each name resolved to its tensor or number. Type rules and the
// generator's draws read these.
class Args {
 public:
  struct Argument {
    Value value;
    std::vector<Tensor> tensors;
  };

  Args(const Op& op, Strictness strictness, Device device)
      : op_(&op), strictness_(strictness), device_(device) {}
  void push(Argument argument) { arguments_.push_back(std::move(argument)); }
  std::vector<Argument>& all() { return arguments_; }
  const std::vector<Argument>& all() const { return arguments_; }
  Device device() const { return device_; }
  // True if a `try` surrounds the statement, which may then fail on purpose.
  bool errors_are_caught = false;

  // The op's first operand.
  const Tensor& x() const { return arguments_.at(0).tensors.at(0); }
  const Argument& operator[](std::string_view param) const;
  // Whether the argument is anything other than `none`.
  bool has(std::string_view param) const { return !(*this)[param].value.is_none(); }
  bool is_tensor(std::string_view param) const { return !tensors(param).empty(); }
  const Tensor& tensor(std::string_view param) const { return tensors(param).at(0); }
  const std::vector<Tensor>& tensors(std::string_view param) const;
  bool flag(std::string_view param) const { return (*this)[param].value.as<bool>(); }
  double number(std::string_view param) const { return (*this)[param].value.number(); }
  int64_t integer(std::string_view param) const { return (*this)[param].value.as<int64_t>(); }
  const std::string& word(std::string_view param) const { return (*this)[param].value.word(); }
  DType dtype_or(std::string_view param, DType otherwise) const;
  std::vector<int64_t> integers(std::string_view param) const;
  // Reads a list of exactly `count` integers. A single integer is repeated `count` times.
  std::vector<int64_t> integers(std::string_view param, int count) const;
  // Reads a dim of the first operand, and turns a negative dim into its positive equivalent.
  int dim(std::string_view param = "dim") const;
  // Reads a list of distinct dims of the first operand. `none` stands for all its dims.
  std::vector<int> dims(std::string_view param = "dim") const;

  // Rejects something that generated programs must avoid but a person may write, such as undefined
  // behaviour. Throws RuleError, naming `what`, if `hazard` is true and the checker is strict.
  void avoid(bool hazard, std::string_view what) const;

 private:
  const Op* op_;
  Strictness strictness_;
  Device device_;
  std::vector<Argument> arguments_;
};

// Turns a negative dim into its positive equivalent. Throws RuleError if the rank has no such dim.
int wrap_dim(int64_t dim, int rank);

}  // namespace gradiff
