#include "triage/reduce/pass.h"

#include <utility>
#include <variant>

namespace gradiff {

bool is_float_input(const Statement& declaration) {
  return !declaration.has(Trait::kSetting) && is_float(*find_dtype(declaration["dtype"].word()));
}

size_t program_size(const Program& program) {
  size_t size = 0;
  for_each_statement(program, [&](const Statement&) { ++size; });
  return size;
}

void for_each_place_backwards(Program program,
                              const std::function<void(size_t, const Place&)>& visit) {
  const std::vector<Place> all = places(program);
  for (const bool in_main : {true, false}) {
    for (size_t i = all.size(); i-- > 0;) {
      if ((all[i].owner == nullptr) == in_main) visit(i, all[i]);
    }
  }
}

Edit edit_at(size_t index, std::function<void(Program&, const Place&)> change) {
  return [index, change = std::move(change)](Program& program) {
    change(program, places(program).at(index));
  };
}

void observe_run(const Program& program, Device device,
                 const std::function<void(const Function&, const Checker&)>& on_entry,
                 const Checker::Observer& before, const Checker::Observer& after) {
  std::unordered_map<const Statement*, const Function*> first_statements;
  for (const Function& function : program.functions) {
    if (!function.body.empty()) first_statements.emplace(function.body.data(), &function);
  }
  Checker checker(program, device, Strictness::kLenient);
  checker.observe(
      [&](const Statement& statement, const Checker& now) {
        const auto entered = first_statements.find(&statement);
        if (entered != first_statements.end()) on_entry(*entered->second, now);
        if (before) before(statement, now);
      },
      after);
  try {
    checker.run_program();
  } catch (const ProgramError&) {
    // The error is ignored. An edited program is often invalid, and the caller can still use what
    // it observed before the checker reached the invalid statement.
  }
}

TensorsByName first_types(const Program& program, Device device) {
  TensorsByName types;
  const auto note = [&](const std::vector<Name>& names, const Checker& now) {
    for (const Name& name : names) {
      if (const auto* id = std::get_if<TensorId>(&now.binding(name)))
        types.try_emplace(name, now.facts()[*id]);
    }
  };
  observe_run(
      program, device,
      [&](const Function& function, const Checker& now) { note(function.params, now); }, {},
      [&](const Statement& statement, const Checker& now) { note(statement.results, now); });
  return types;
}

Name add_input(Program& program, const Tensor& like) {
  Name name = NameSource(program).next("x");
  program.declarations.push_back(make_input(program, name, like, like.requires_grad()));
  return name;
}

}  // namespace gradiff
