#include "program/language/table.h"

#include <stdexcept>
#include <unordered_map>

namespace gradiff {
namespace {

struct Language {
  Table table;
  std::vector<const Op*> ops;
  std::unordered_map<std::string_view, const Op*> by_name;

  Language() {
    for (const auto declare :
         {declare_unary, declare_binary, declare_reductions, declare_products, declare_windows,
          declare_norms, declare_losses, declare_views, declare_arrangements, declare_indexing,
          declare_writes, declare_creation, declare_inputs, declare_settings, declare_scopes,
          declare_autograd, declare_functions}) {
      declare(table);
    }
    for (const Op& op : table.ops()) {
      ops.push_back(&op);
      if (!by_name.emplace(op.name, &op).second) {
        throw std::logic_error(op.name + " is declared twice");
      }
    }
  }
};

const Language& language() {
  static const Language instance;
  return instance;
}

}  // namespace

void Table::group(std::string name, Form form) {
  group_ = std::move(name);
  form_ = form;
}

Op& Table::add(std::string name, std::string python) {
  Op& op = ops_.emplace_back();
  op.name = std::move(name);
  op.python = std::move(python);
  op.group = group_;
  op.form = form_;
  return op;
}

const std::vector<const Op*>& all_ops() { return language().ops; }

const Op* find_op(std::string_view name) {
  const auto found = language().by_name.find(name);
  return found == language().by_name.end() ? nullptr : found->second;
}

const Op& op_named(std::string_view name) {
  if (const Op* op = find_op(name)) return *op;
  throw std::logic_error("no op named " + std::string(name));
}

}  // namespace gradiff
