#pragma once

// The core ops, defined over the primitives. Parameters, defaults and autocast policy come from
// each op's declaration in program/ops/.

#include <unordered_map>

#include "runtime/native/core/functional.h"

namespace gradiff::native {

// An op's arguments, after autocast. The program has passed the checker, so they fit.
class Arguments {
 public:
  struct Argument {
    const Value* value;
    boost::container::small_vector<Var, 1> tensors = {};
  };
  using All = boost::container::small_vector<Argument, 8>;

  Arguments(const Op& op, Tape& tape, All arguments);

  Tape& tape() const { return tape_; }
  Var x() const { return all_[0].tensors[0]; }
  const Value& value(std::string_view param) const { return *all_[op_.index_of(param)].value; }
  std::span<const Var> tensors(std::string_view param) const;
  Var tensor(std::string_view param) const { return tensors(param)[0]; }
  bool has(std::string_view param) const { return !value(param).is_none(); }
  bool is_tensor(std::string_view param) const { return !tensors(param).empty(); }
  bool flag(std::string_view param) const { return value(param).as<bool>(); }
  double number(std::string_view param) const { return value(param).number(); }
  int integer(std::string_view param) const { return static_cast<int>(number(param)); }
  // A single integer is repeated `count` times.
  Dims integers(std::string_view param, size_t count = 1) const;
  // Throws Unsupported unless the dtype is floating.
  DType dtype_or(std::string_view param, DType otherwise) const;
  // A dim of the first operand, counted from the front.
  int dim(std::string_view param = "dim") const;
  // Those that `dim` names, and all for `none`.
  Axes axes() const;
  // `torch.result_type` of these tensors and numbers.
  DType common_dtype(std::initializer_list<std::string_view> params) const;

 private:
  const Op& op_;
  Tape& tape_;
  All all_;
};

// Throws Unsupported for bools and integers, which are only masks and indices here.
DType floating(DType dtype);

using Definition = std::function<Var(const Arguments&)>;

class Definitions {
 public:
  void add(std::string_view op, Definition definition);
  // For ops that need floating operands and work in float32: `wide` gets the first one widened,
  // and its result is rounded to that operand's dtype.
  void add_fused(std::string_view op, std::function<Var(Var x, const Arguments&)> wide);
  const Definition* find(const Op& op) const;

 private:
  std::unordered_map<const Op*, Definition> by_op_;
};

const Definitions& definitions();

void define_pointwise(Definitions& d);
void define_reductions(Definitions& d);
void define_norms(Definitions& d);
void define_losses(Definitions& d);
void define_products(Definitions& d);
void define_windows(Definitions& d);
void define_views(Definitions& d);

}  // namespace gradiff::native
