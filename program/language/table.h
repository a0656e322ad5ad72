#pragma once

#include <deque>

#include "program/language/args.h"
#include "program/language/domains.h"
#include "program/language/op.h"
#include "program/language/rules.h"
#include "program/python/spelling.h"

// What the files in ops/ and constructs/ need to declare their part of the language.
namespace gradiff {

class Table {
 public:
  // Later declarations belong to this group.
  void group(std::string name, Form form = Form::kTensorOp);
  // See `Op::python` for the spelling.
  Op& add(std::string name, std::string python = "");
  // Declare `name`, spelled `torch.name`, `F.name` and `x.name`.
  Op& torch(const std::string& name) { return add(name, "torch." + name); }
  Op& functional(const std::string& name) { return add(name, "F." + name); }
  Op& method(const std::string& name) { return add(name, "." + name); }

  const std::deque<Op>& ops() const { return ops_; }

 private:
  std::deque<Op> ops_;
  std::string group_;
  Form form_ = Form::kTensorOp;
};

void declare_unary(Table& table);
void declare_binary(Table& table);
void declare_reductions(Table& table);
void declare_products(Table& table);
void declare_windows(Table& table);
void declare_norms(Table& table);
void declare_losses(Table& table);
void declare_views(Table& table);
void declare_arrangements(Table& table);
void declare_indexing(Table& table);
void declare_writes(Table& table);
void declare_creation(Table& table);

void declare_inputs(Table& table);
void declare_settings(Table& table);
void declare_scopes(Table& table);
void declare_autograd(Table& table);
void declare_functions(Table& table);

}  // namespace gradiff
