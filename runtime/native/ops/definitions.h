#pragma once

// The table of tensor ops that the native engines support, each defined over the primitives. An
// op's parameters, defaults and autocast policy come from its declaration in program/ops/.

#include <unordered_map>

#include "runtime/native/core/functional.h"

namespace gradiff::native {

// The arguments of one op, with autocast already applied. The program has passed the checker, so a
// definition need not validate them.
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
  // Returns the op's argument `param` as a list of integers. A single integer is repeated `count`
  // times, so that `stride=2` can mean (2, 2).
  Dims integers(std::string_view param, size_t count = 1) const;
  // Returns the op's dtype argument `param`, or `otherwise` if that argument is `none`. Throws
  // Unsupported unless the result is a floating dtype.
  DType dtype_or(std::string_view param, DType otherwise) const;
  // Returns the op's argument `param`, which names a dim of the first operand. A negative dim is
  // converted to its non-negative equivalent.
  int dim(std::string_view param = "dim") const;
  // Returns the dims that the parameter `dim` names, or all dims if it is `none`.
  Axes axes() const;
  // Returns the dtype to which PyTorch promotes the op's arguments that `params` names, as
  // `torch.result_type` does.
  DType common_dtype(std::initializer_list<std::string_view> params) const;

 private:
  const Op& op_;
  Tape& tape_;
  All all_;
};

// Returns `dtype` if it is floating, and otherwise throws Unsupported, because the native engines
// use bools and integers only as masks and indices.
DType floating(DType dtype);

using Definition = std::function<Var(const Arguments&)>;

class Definitions {
 public:
  void add(std::string_view op, Definition definition);
  // Defines an op whose PyTorch kernel computes half precision in float32 and rounds only once. The
  // function `wide` computes the op. It gets the first operand, which must be floating, cast up to
  // at least float32, and its result is cast back to that operand's dtype.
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
