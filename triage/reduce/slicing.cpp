#include "triage/reduce/slicing.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <boost/dynamic_bitset.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

#include "support/containers.h"
#include "triage/reduce/pass.h"

namespace gradiff {
namespace {

// The set of suspects, or statements that may cause the failure, that a tensor depends on. Each
// result of a suspect has two bits. The even bit says that the result's value reaches the tensor,
// and the odd bit says that a gradient can flow from the tensor back to the result.
using Sources = boost::dynamic_bitset<>;

// How a program's statements and variables depend on the suspects, which are the statements that
// may cause the failure. `Slicer::slice` uses this to decide what it can remove.
struct Dependence {
  // For each statement in `places(program)`, whether it must be kept even if nothing uses its
  // results.
  std::vector<bool> is_required;
  // For each variable, a hash of its type and of the suspect statements that it depends on, over
  // all the times that it is defined. A variable can be replaced by an earlier one with an equal
  // hash.
  std::vector<size_t> fingerprints;
  // For each variable, whether its value depends on a statement that is suspected of causing the
  // failure.
  std::vector<bool> is_dependent;
  // For each variable, whether an in-place op that must be kept writes to its memory. Such a
  // variable cannot be replaced by another, because the op would then write to the wrong tensor.
  std::vector<bool> is_written;
};

// Works out which tensors depend on which suspects (the statements that may cause the failure), by
// going through a program's statements in the order in which they ran.
class DependenceAnalysis {
 public:
  DependenceAnalysis(const Dataflow& flow, const std::vector<Place>& statements,
                     const std::vector<bool>& is_suspect)
      : flow_(flow),
        statements_(statements),
        is_suspect_(is_suspect),
        first_bit_(statements.size()),
        sources_of_(flow.tensor_count),
        written_to_(flow.storage_count),
        has_run_(statements.size()),
        result_{std::vector<bool>(statements.size()), std::vector<size_t>(flow.variables.size()),
                std::vector<bool>(flow.variables.size()),
                std::vector<bool>(flow.variables.size())} {
    size_t bits = kBitsOfAutograd + 2;
    for (size_t i = 0; i < statements.size(); ++i) {
      first_bit_[i] = bits;
      if (is_suspect[i]) bits += 2 * std::max<size_t>(1, statements[i].statement().results.size());
    }
    no_sources_.resize(bits);
    gradient_bits_.resize(bits);
    for (size_t bit = 1; bit < bits; bit += 2) gradient_bits_.set(bit);
  }

  Dependence run() {
    for (size_t i = 0; i < flow_.steps.size(); ++i) visit(i);
    for (const Dataflow::Step& step : flow_.steps) {
      for (const Dataflow::Access& result : step.results) {
        if (written_to_[result.storage]) result_.is_written[result.variable] = true;
      }
    }
    return std::move(result_);
  }

 private:
  // The index of the two bits in `Sources` that stand for autograd itself. They are set for a
  // tensor that autograd passes to a hook or a custom backward. Without them, that tensor would
  // seem to depend on nothing, and the function's result would be replaced by a random input.
  static constexpr size_t kBitsOfAutograd = 0;

  void visit(size_t index) {
    const Dataflow::Step& step = flow_.steps[index];
    if (!step.place) {
      visit_definitions(step);
    } else {
      const bool is_op = statements_[*step.place].statement().op->form == Form::kTensorOp;
      const bool is_required = is_op ? visit_op(step) : visit_action(step, index);
      if (is_required) {
        result_.is_required[*step.place] = true;
        after_last_required_ = index + 1;
        if (!has_run_[*step.place]) after_last_new_required_ = index + 1;
        has_run_[*step.place] = true;
      }
    }
    for (const Dataflow::Access& result : step.results) {
      const Sources sources = read(result);
      if (sources.any()) result_.is_dependent[result.variable] = true;
      boost::hash_combine(result_.fingerprints[result.variable], result.type_hash);
      boost::hash_combine(result_.fingerprints[result.variable], sources);
    }
  }

  void visit_definitions(const Dataflow::Step& step) {
    for (const Dataflow::Access& result : step.results) {
      if (sources_of_[result.tensor]) continue;
      const bool is_input = flow_.variables[result.variable].owner == nullptr;
      sources_of_[result.tensor] = is_input ? no_sources_ : with_bits(no_sources_, kBitsOfAutograd);
    }
  }

  // Records what the op's results depend on, and returns whether the op must be kept. It must if it
  // is suspected of causing the failure, or if it writes a suspect's data into a tensor in place.
  bool visit_op(const Dataflow::Step& step) {
    const bool is_suspect = is_suspect_[*step.place];
    const size_t bit = first_bit_[*step.place];
    const Sources sources = read_all(step.operands);
    for (size_t i = 0; i < step.results.size(); ++i) {
      sources_of_[step.results[i].tensor] = is_suspect ? with_bits(sources, bit + 2 * i) : sources;
    }
    if (is_pure_op(statements_[*step.place].statement()) || step.operands.empty())
      return is_suspect;
    const Dataflow::Access& target = step.operands[0];
    if (!is_suspect && sources == read(target)) return false;
    written_to_[target.storage] = is_suspect ? with_bits(sources, bit) : sources;
    return true;
  }

  // Records what the results of an action, such as a call or a backward, depend on, and returns
  // whether the action must be kept. The first call that runs a kept statement is always kept. A
  // later call that runs it again is kept only if that call is itself suspected of causing the
  // failure.
  bool visit_action(const Dataflow::Step& step, size_t index) {
    const bool is_suspect = is_suspect_[*step.place];
    const bool is_call = step.functions_named > 0 && !step.results.empty();
    const bool is_required = after_last_new_required_ > step.first_inner ||
                             (is_suspect && (after_last_required_ > step.first_inner ||
                                             (!is_call && has_subject(step))));
    std::optional<Sources> all_inputs;
    for (const Dataflow::Access& result : step.results) {
      std::optional<Sources>& sources = sources_of_[result.tensor];
      // An ordinary call's results were already analysed inside the called function. A result of
      // any other statement, such as `grad`, is assumed to depend on every tensor that the
      // statement read or that was computed while it ran.
      const bool is_returned = sources && step.functions_named == 1;
      if (!is_returned) {
        if (!all_inputs) all_inputs = read_with_inner_steps(index);
        sources = all_inputs;
      }
      if (is_suspect && is_required && (!is_returned || sources->any()))
        sources = with_bits(*sources, first_bit_[*step.place]);
    }
    return is_required;
  }

  // Whether the tensor that a statement acts on, such as `loss` in `backward(loss)`, is still worth
  // acting on. It is not if it is computed from no suspect statement, because the slice then drops
  // its computation.
  bool has_subject(const Dataflow::Step& step) const {
    return step.operands.empty() || !flow_.variables[step.operands[0].variable].is_computed ||
           read(step.operands[0]).any();
  }

  static Sources with_bits(Sources sources, size_t first) {
    sources.set(first).set(first + 1);
    return sources;
  }

  Sources read(const Dataflow::Access& access) const {
    Sources sources = sources_of_[access.tensor].value_or(no_sources_);
    if (written_to_[access.storage]) sources |= *written_to_[access.storage];
    if (!access.requires_grad) sources -= gradient_bits_;
    return sources;
  }

  Sources read_all(const std::vector<Dataflow::Access>& accesses) const {
    Sources sources = no_sources_;
    for (const Dataflow::Access& access : accesses) sources |= read(access);
    return sources;
  }

  Sources read_with_inner_steps(size_t index) const {
    Sources sources = read_all(flow_.steps[index].operands);
    for (size_t inner = flow_.steps[index].first_inner; inner < index; ++inner) {
      sources |= read_all(flow_.steps[inner].results);
    }
    sources.reset(kBitsOfAutograd).reset(kBitsOfAutograd + 1);
    return sources;
  }

  const Dataflow& flow_;
  const std::vector<Place>& statements_;
  const std::vector<bool>& is_suspect_;
  std::vector<size_t> first_bit_;
  Sources no_sources_;
  Sources gradient_bits_;
  // For each tensor id, the suspect statements that the tensor depended on when it was defined.
  std::vector<std::optional<Sources>> sources_of_;
  // For each storage id, the suspect statements whose data in-place ops have written into that
  // memory so far. Empty if no op that must be kept has written to it.
  std::vector<std::optional<Sources>> written_to_;
  // For each statement in `places(program)`, whether an earlier execution of it has already shown
  // that it must be kept.
  std::vector<bool> has_run_;
  // One more than the index in `flow_.steps` of the latest execution of a statement that must be
  // kept, or 0 if there has been none.
  size_t after_last_required_ = 0;
  // One more than the index in `flow_.steps` of the latest step that added a statement to those
  // that must be kept. Running such a statement a second time does not count.
  size_t after_last_new_required_ = 0;
  Dependence result_;
};

// What happens to each variable when a program is sliced. It is still computed (`kept`), or an
// earlier variable is used in its place (`bypassed`). Any other variable becomes a random input if
// its statement is removed.
struct Replacements {
  // The variables that nothing can replace, so that the statements which compute them must be kept.
  std::unordered_set<Name> kept;
  Renaming bypassed;
};

Replacements choose_replacements(const Dataflow& flow, const Dependence& dependence) {
  Replacements replacements;
  std::map<std::pair<const Function*, size_t>, const Name*> earliest;
  for (size_t i = 0; i < flow.variables.size(); ++i) {
    const Dataflow::Variable& variable = flow.variables[i];
    if (!dependence.is_written[i]) {
      if (!dependence.is_dependent[i] && variable.has_one_type) continue;
      const std::pair key{variable.owner, dependence.fingerprints[i]};
      if (const auto found = earliest.find(key); found != earliest.end() && variable.is_computed) {
        replacements.bypassed.emplace(variable.name, *found->second);
        continue;
      }
      if (!variable.is_hidden_later) earliest.emplace(key, &variable.name);
    }
    replacements.kept.insert(variable.name);
  }
  return replacements;
}

void erase_statements(Block& block, const std::unordered_set<const Statement*>& erased) {
  Block kept;
  for (Statement& statement : block) {
    if (erased.contains(&statement)) continue;
    erase_statements(statement.body, erased);
    kept.push_back(std::move(statement));
  }
  block = std::move(kept);
}

// Declares the variable as a random input, with values that the ops which read it accept.
Statement input_in_place_of(const Dataflow::Variable& variable, int64_t seed) {
  const Tensor& tensor = variable.tensor;
  Statement input = make_input({}, variable.name, tensor, tensor.requires_grad());
  input["seed"] = seed;
  if (tensor.index_bound > 0) input["high"] = tensor.index_bound;
  if (is_float(tensor.dtype) && variable.range != Range::kAny) {
    input["values"] = "unit";
    if (variable.range == Range::kAboveOne) input["shift"] = 1;
  }
  return input;
}

// Updates each backward that lists the `inputs` to differentiate. It drops the inputs that the
// sliced program no longer reads, and adds the new inputs in `new_leaves`, whose wrong gradients
// would otherwise go unnoticed.
void update_gradient_inputs(Program& program, const std::vector<Name>& new_leaves) {
  std::vector<Statement*> listing;
  UseCounts uses = count_uses(program);
  for_each_statement(program, [&](Statement& statement) {
    if (!statement.has(Trait::kDifferentiates) || statement["inputs"].is_none()) return;
    listing.push_back(&statement);
    for (const Value& input : statement["inputs"].items()) --uses[input.name()];
  });
  NameSource names(program);
  for (Statement* statement : listing) {
    const Value::List old_inputs = (*statement)["inputs"].items();
    const bool names_results = !statement->results.empty();
    std::vector<Name> inputs;
    std::vector<Name> results;
    for (size_t i = 0; i < old_inputs.size(); ++i) {
      const bool is_result_used = names_results && uses[statement->results[i]] > 0;
      if (uses[old_inputs[i].name()] == 0 && !is_result_used) continue;
      inputs.push_back(old_inputs[i].name());
      if (names_results) results.push_back(statement->results[i]);
    }
    for (const Name& leaf : new_leaves) {
      if (uses[leaf] == 0 || contains(inputs, leaf)) continue;
      inputs.push_back(leaf);
      if (names_results) results.push_back(names.next("t"));
    }
    if (inputs.empty()) continue;
    (*statement)["inputs"] = refs(inputs);
    statement->results = std::move(results);
    if (statement->op->find_param("allow_unused")) (*statement)["allow_unused"] = true;
  }
}

}  // namespace

Slicer::Slicer(Program program, Device device)
    : program_(std::move(program)),
      statements_(places(program_)),
      flow_(trace_dataflow(program_, statements_, device)) {}

std::vector<size_t> Slicer::statements_of(Form form) const {
  std::vector<size_t> found;
  std::vector<bool> seen(statements_.size());
  for (const Dataflow::Step& step : flow_.steps) {
    if (!step.place || seen[*step.place]) continue;
    seen[*step.place] = true;
    if (statements_[*step.place].statement().op->form == form) found.push_back(*step.place);
  }
  return found;
}

Program Slicer::slice(const std::vector<bool>& is_suspect) const {
  const Dependence dependence = DependenceAnalysis(flow_, statements_, is_suspect).run();
  const Replacements replacements = choose_replacements(flow_, dependence);
  const auto is_kept = [&](const Name& name) { return replacements.kept.contains(name); };

  Program sliced = program_;
  const std::vector<Place> copies = places(sliced);
  std::unordered_set<const Statement*> erased;
  std::unordered_set<Name> undefined;
  for (const Dataflow::Step& step : flow_.steps) {
    if (!step.place || dependence.is_required[*step.place]) continue;
    const Statement& statement = copies[*step.place].statement();
    if (std::ranges::any_of(statement.results, is_kept)) continue;
    erased.insert(&statement);
    undefined.insert(statement.results.begin(), statement.results.end());
  }
  erase_statements(sliced.main, erased);
  for (Function& function : sliced.functions) erase_statements(function.body, erased);
  replace_uses(sliced, replacements.bypassed);
  remove_unused_results(sliced, is_kept);

  // A variable that becomes a random input gets `first_seed` plus its index as its seed. It thus
  // has the same values in every slice, so a failure that depends on those values keeps showing.
  const int64_t first_seed = make_input(program_, "", {}, false)["seed"].as<int64_t>();
  const UseCounts uses = count_uses(sliced);
  std::vector<Name> new_leaves;
  for (size_t i = 0; i < flow_.variables.size(); ++i) {
    const Dataflow::Variable& variable = flow_.variables[i];
    if (!undefined.contains(variable.name) || !uses.contains(variable.name)) continue;
    sliced.declarations.push_back(
        input_in_place_of(variable, first_seed + static_cast<int64_t>(i)));
    if (variable.tensor.requires_grad()) new_leaves.push_back(variable.name);
  }
  // Unused function arguments are removed first. Otherwise `update_gradient_inputs` would count a
  // tensor as used merely because it is passed to a function that ignores it.
  remove_unused(sliced);
  update_gradient_inputs(sliced, new_leaves);
  return sliced;
}

}  // namespace gradiff
