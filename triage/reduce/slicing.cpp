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

// The suspects that a tensor depends on. Each result of a suspect has two bits: the even bit says
// that its value reaches the tensor, and the odd bit that a gradient can flow back to it.
using Sources = boost::dynamic_bitset<>;

// What a slice needs to know about the statements and variables, given the suspects.
struct Dependence {
  // For each place, whether the statement stays even if nothing uses its results.
  std::vector<bool> is_required;
  // For each variable, a hash of its type and its sources at every execution.
  std::vector<size_t> fingerprints;
  // For each variable, whether any suspect reaches it.
  std::vector<bool> is_dependent;
  // For each variable, whether a required write changes its memory. Such a variable cannot be
  // exchanged for another, because the write would then go to the wrong tensor.
  std::vector<bool> is_written;
};

// Follows the suspects through the steps of a Dataflow.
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
  // A tensor that autograd hands to a hook or a custom backward counts as coming from one more
  // suspect, so that such a function goes on passing its gradient through.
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

  // Returns whether the op is required: it is a suspect, or it writes a suspect's data to a tensor.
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

  // Returns whether the action is required. An action that runs a required statement stays the
  // first time, and a repetition stays only as a suspect.
  bool visit_action(const Dataflow::Step& step, size_t index) {
    const bool is_suspect = is_suspect_[*step.place];
    const bool is_call = step.functions_named > 0 && !step.results.empty();
    const bool is_required = after_last_new_required_ > step.first_inner ||
                             (is_suspect && (after_last_required_ > step.first_inner ||
                                             (!is_call && has_subject(step))));
    std::optional<Sources> all_inputs;
    for (const Dataflow::Access& result : step.results) {
      std::optional<Sources>& sources = sources_of_[result.tensor];
      // An ordinary call returns tensors whose sources are known. A result of any other action may
      // depend on all that the action read or ran.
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

  // False for an action such as `backward(loss)` if the slice no longer computes `loss`.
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
  // For each tensor, its sources when it was defined.
  std::vector<std::optional<Sources>> sources_of_;
  // For each storage, the sources that required writes have added to it so far.
  std::vector<std::optional<Sources>> written_to_;
  // For each place, whether the statement has been required at an earlier step.
  std::vector<bool> has_run_;
  // One past the index of the latest step that was required.
  size_t after_last_required_ = 0;
  // One past the index of the latest step whose statement was required for the first time.
  size_t after_last_new_required_ = 0;
  Dependence result_;
};

// What becomes of each variable in a slice. A variable that is in neither member is replaced by an
// input if its statement goes.
struct Replacements {
  // The variables whose statements stay for their sake.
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

// A backward that lists its inputs loses those that the slice no longer reads, and gains the
// slice's new inputs. Otherwise a wrong gradient could go unobserved.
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

  // A variable gets the same seed in every slice, so that a failure that needs its values lasts.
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
  // Arguments that a function no longer reads must not count as uses of the gradient inputs.
  remove_unused(sliced);
  update_gradient_inputs(sliced, new_leaves);
  return sliced;
}

}  // namespace gradiff
