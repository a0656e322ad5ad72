#include "program/language/table.h"

#include <stdexcept>
#include <unordered_map>

#include "program/ir/edit.h"
#include "support/containers.h"

namespace gradiff {
namespace {

struct Language {
  Table table;
  std::vector<const Op*> ops;
  std::unordered_map<std::string_view, const Op*> by_name;

  Language() {
    for (const Feature* feature : kGeneralFeatures) table.offer(*feature);
    declare_all(table);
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

void Table::declare_file(void (*declare)(Table&)) {
  group_.clear();
  declare(*this);
}

void Table::group(std::string name, Form form) {
  group_ = std::move(name);
  form_ = form;
}

Op& Table::add(std::string name, std::string python) {
  if (group_.empty()) throw std::logic_error(name + " is declared before its file calls group()");
  Op& op = ops_.emplace_back();
  op.name = std::move(name);
  op.python = std::move(python);
  op.group = group_;
  op.form = form_;
  return op;
}

void Table::offer(const Feature& feature) { append_unique(features_, &feature); }

void Table::generate(Slot slot, const Feature& feature, double chance, MoveFunction make) {
  offer(feature);
  moves_.push_back({slot, &feature, chance, std::move(make)});
}

void Table::generate(Slot slot, const Feature& feature, double chance,
                     const std::function<void(Builder&)>& make) {
  generate(slot, feature, chance, [make](Builder& b, const Fill&) { make(b); });
}

const std::vector<const Feature*>& all_features() { return language().table.features(); }

const std::vector<Move>& all_moves() { return language().table.moves(); }

const std::vector<const Op*>& all_ops() { return language().ops; }

const Op* find_op(std::string_view name) {
  const auto found = language().by_name.find(name);
  return found == language().by_name.end() ? nullptr : found->second;
}

const Op& op_named(std::string_view name) {
  if (const Op* op = find_op(name)) return *op;
  throw std::logic_error("no op named " + std::string(name));
}

std::vector<Simplification> replace_scope(Statement plainer) {
  return {[plainer = std::move(plainer)](Program&, const Place& place) {
    place.statement().op = plainer.op;
    place.statement().args = plainer.args;
  }};
}

}  // namespace gradiff
