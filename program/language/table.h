#pragma once

// The registry of the language. Each source file NAME.cpp under program/ops and program/constructs
// defines `void declare_NAME(Table&)`, and the build finds and calls every such function.

#include <deque>

#include "program/build/features.h"
#include "program/language/args.h"
#include "program/language/domains.h"
#include "program/language/op.h"
#include "program/language/rules.h"
#include "program/python/spelling.h"

namespace gradiff {

class Table {
 public:
  // Runs one file's `declare_NAME` function, which must call `group` before it declares anything.
  void declare_file(void (*declare)(Table&));

  // Sets the group and the form of the declarations that follow.
  void group(std::string name, Form form = Form::kTensorOp);

  // Declares an op or a construct. `Op::python` describes the spelling.
  Op& add(std::string name, std::string python = "");

  // `torch`, `functional` and `method` declare an op whose Python is `torch.name(x)`, `F.name(x)`
  // and `x.name()` respectively.
  Op& torch(const std::string& name) { return add(name, "torch." + name); }
  Op& functional(const std::string& name) { return add(name, "F." + name); }
  Op& method(const std::string& name) { return add(name, "." + name); }

  // Registers a feature, so that programs draw it and `--features` accepts its name.
  void offer(const Feature& feature);

  // Registers `make` as a move that emits a construct. In a program that has `feature`, the
  // generator tries it with probability `chance` at each position of the kind `slot`. The feature
  // is registered by this call as well.
  void generate(Slot slot, const Feature& feature, double chance, MoveFunction make);
  void generate(Slot slot, const Feature& feature, double chance,
                const std::function<void(Builder&)>& make);

  const std::deque<Op>& ops() const { return ops_; }
  const std::vector<const Feature*>& features() const { return features_; }
  const std::vector<Move>& moves() const { return moves_; }

 private:
  std::deque<Op> ops_;
  std::vector<const Feature*> features_;
  std::vector<Move> moves_;
  std::string group_;
  Form form_ = Form::kTensorOp;
};

// Returns the reducer's edit that replaces a scope with the simpler scope `plainer` and keeps the
// body, as when `inference_mode { ... }` becomes `no_grad { ... }`.
std::vector<Simplification> replace_scope(Statement plainer);

// Calls the `declare_NAME` function of every file. cmake/registry.cmake writes the definition.
void declare_all(Table& table);

}  // namespace gradiff
