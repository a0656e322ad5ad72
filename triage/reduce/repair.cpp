#include "triage/reduce/repair.h"

#include <unordered_set>
#include <utility>
#include <vector>

#include "support/containers.h"
#include "triage/reduce/pass.h"

namespace gradiff {
namespace {

// Removes the statements that use a name which is not in `known`, the set of defined names. Their
// results leave `known`, so the statements that use those are removed in the same call. Returns
// whether any statement was removed.
bool remove_orphans(Block& block, std::unordered_multiset<Name>& known) {
  bool removed = false;
  Block kept;
  for (Statement& statement : block) {
    bool is_orphan = false;
    for_each_use(std::as_const(statement),
                 [&](const Name& used) { is_orphan |= !known.contains(used); });
    removed |= is_orphan || remove_orphans(statement.body, known);
    if (!is_orphan) {
      kept.push_back(std::move(statement));
      continue;
    }
    for (const Name& result : statement.results) known.extract(result);
  }
  block = std::move(kept);
  return removed;
}

// Drops the statements that use a name which is no longer defined anywhere.
void remove_orphans(Program& program) {
  for (bool removed = true; removed;) {
    std::vector<Name> names = defined_names(program.declarations);
    append(names, defined_names(program.main));
    for (const Function& function : program.functions) {
      append(names, {function.name});
      append(names, function.params);
      append(names, defined_names(function.body));
    }
    std::unordered_multiset<Name> known(names.begin(), names.end());
    removed = remove_orphans(program.main, known);
    for (Function& function : program.functions) removed |= remove_orphans(function.body, known);
  }
}

void fit_cotangents(Program& program, Device device) {
  TensorsByName types;
  // True if running the checker again could add to `types`. The checker stops at a backward whose
  // `gradient` argument has the wrong shape, so it gets further each time that one is fixed.
  bool may_lack_types = true;
  // This loop may declare new inputs. That leaves the list from `places` valid, because the list
  // does not include declarations.
  for (const Place& place : places(program)) {
    Statement& statement = place.statement();
    if (!statement.has(Trait::kDifferentiates)) continue;
    Value& cotangent = statement["gradient"];
    const bool has_types = types.contains(statement["x"].name()) &&
                           (cotangent.is_none() || types.contains(cotangent.name()));
    if (!has_types && std::exchange(may_lack_types, false)) types = first_types(program, device);
    const auto root = types.find(statement["x"].name());
    if (root == types.end()) continue;
    const auto given = cotangent.is_none() ? types.end() : types.find(cotangent.name());
    if (given == types.end() ? root->second.numel() == 1
                             : given->second.shape == root->second.shape)
      continue;
    Tensor wanted = root->second;
    wanted.node.reset();
    cotangent = wanted.rank() == 0 ? kNone : Value(Ref{add_input(program, wanted)});
    may_lack_types = true;
  }
}

}  // namespace

void repair(Program& program, Device device, DeadOps dead_ops) {
  remove_orphans(program);
  if (dead_ops == DeadOps::kRemove) remove_dead_ops_from_functions(program);
  remove_unused(program);
  fit_cotangents(program, device);
  // If `fit_cotangents` gave a backward a new `gradient` argument, the old one may now be an unused
  // input.
  remove_unused(program);
}

}  // namespace gradiff
