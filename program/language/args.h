#pragma once

#include <stdexcept>
#include <string_view>
#include <vector>

#include "program/language/op.h"

namespace gradiff {

// A statement breaks a rule. The checker adds where.
class RuleError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Strictness : uint8_t {
  // Refuses only what cannot be right. For programs that people write, and for reduction.
  kLenient,
  // Also refuses what may fail in eager or is undefined in PyTorch. For generated programs.
  kStrict,
};

// Throws RuleError unless `condition` holds. `expected` completes "expected ...".
void require(bool condition, std::string_view expected);

// A statement's arguments with names resolved: what rules and draws read.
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
  // Set where a `try` surrounds the statement.
  bool errors_are_caught = false;

  // The first operand.
  const Tensor& x() const { return arguments_.at(0).tensors.at(0); }
  const Argument& operator[](std::string_view param) const;
  // False for `none`.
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
  // Exactly `count` integers; a single one is repeated.
  std::vector<int64_t> integers(std::string_view param, int count) const;
  // A dim of the first operand, counted from the front.
  int dim(std::string_view param = "dim") const;
  // Distinct dims of the first operand; all of them for `none`.
  std::vector<int> dims(std::string_view param = "dim") const;

  // Under Rigor::kStrict, throws RuleError if `hazard` holds.
  void avoid(bool hazard, std::string_view what) const;

 private:
  const Op* op_;
  Strictness strictness_;
  Device device_;
  std::vector<Argument> arguments_;
};

// `dim` counted from the front, for a tensor of that rank.
int wrap_dim(int64_t dim, int rank);

}  // namespace gradiff
