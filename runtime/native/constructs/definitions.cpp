#include "runtime/native/constructs/definitions.h"

namespace gradiff::native {

void Constructs::add(std::string_view op, const Construct& construct) {
  by_op_.emplace(&op_named(op), construct);
}

const Construct* Constructs::find(const Op& op) const {
  const auto found = by_op_.find(&op);
  return found == by_op_.end() ? nullptr : &found->second;
}

const Construct& Constructs::at(const Op& op) const {
  const Construct* construct = find(op);
  if (construct == nullptr) throw Unsupported(op.name);
  return *construct;
}

const Constructs& constructs() {
  static const Constructs all = [] {
    Constructs table;
    for (const auto define : {define_scopes, define_autograd, define_functions}) define(table);
    return table;
  }();
  return all;
}

}  // namespace gradiff::native
