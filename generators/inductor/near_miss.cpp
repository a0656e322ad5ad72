#include "generators/inductor/near_miss.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "generators/inductor/settings.h"
#include "program/build/moves.h"
#include "program/language/aten_names.h"
#include "program/language/rules.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr std::string_view kGetItem = "getitem";

// Finds the step's argument for one of an op's parameters, which ATen may know by another name.
const Value* argument_for(const Pattern::Step& step, const std::string& param) {
  static const std::map<std::string, std::vector<std::string>> aten_names{
      {"x", {"mat1", "batch1", "self", "input", "a", "X"}},
      {"other", {"mat2", "batch2", "exponent"}},
      {"shape", {"size"}},
      {"value", {"fill_value"}},
      {"end", {"length"}},
      {"training", {"train"}}};
  std::vector<std::string> names{param};
  if (const auto known = aten_names.find(param); known != aten_names.end())
    append(names, known->second);
  if (param == "bias" && step.arguments.contains("mat1")) names.emplace_back("self");
  for (const std::string& name : names) {
    if (const auto found = step.arguments.find(name); found != step.arguments.end())
      return &found->second;
  }
  return nullptr;
}

// Whether a pattern's argument is of the kind that the parameter takes. ATen's ops are often more
// general than gradiff's, as when they take a list of sizes instead of one.
bool fits(const Value& value, Kind kind) {
  switch (kind) {
    case Kind::kTensor:
      return value.is<Ref>();
    case Kind::kTensors:
      return value.is<Value::List>();
    case Kind::kOperand:
      return value.is<Ref>() || value.is_number();
    case Kind::kNumber:
      return value.is_number();
    case Kind::kInteger:
    case Kind::kBound:
      return value.is<int64_t>();
    case Kind::kIntegers:
      return value.is<int64_t>() || value.is<Value::List>();
    case Kind::kFlag:
      return value.is<bool>();
    default:
      return value.is<Word>();
  }
}

// Emits one pattern, step by step. What the pattern leaves open is drawn as for any other op.
class PatternWriter {
 public:
  PatternWriter(Builder& b, const Pattern& pattern, Variation variation)
      : b_(b), rng_(b.rng()), pattern_(pattern), variation_(variation) {}

  void write() {
    declare_example_inputs();
    const size_t first_varied = rng_.below(pattern_.steps.size());
    for (size_t i = 0; i < pattern_.steps.size(); ++i) {
      may_vary_ = i >= first_varied;
      write_step(pattern_.steps[i]);
    }
    const Name result = b_.cursor();
    if (variation_ == Variation::kSecondUser) add_second_user();
    require(variation_ == Variation::kNone, "something to vary");
    b_.cursor() = result;
  }

 private:
  // Returns true at most once, so that the pattern gets a single change.
  bool takes(Variation wanted) {
    if (variation_ != wanted || !may_vary_ || rng_.chance(0.4)) return false;
    variation_ = Variation::kNone;
    return true;
  }

  // The examples' float32 stands for any floating dtype. Their sizes are sometimes made equal,
  // since only then does an op still fit when one of its dims is changed.
  void declare_example_inputs() {
    const int64_t only_size = rng_.chance(0.4) ? rng_.pick({2, 4, 4}) : 0;
    for (auto [name, type] : pattern_.inputs) {
      if (type.dtype == DType::kF32 && is_float(b_.profile().dtype))
        type.dtype = b_.profile().dtype;
      for (int64_t& size : type.shape) size = only_size > 0 && size > 1 ? only_size : size;
      // An example without dims stands for a number, such as attention's scale.
      const bool is_number = type.rank() == 0;
      bound_[name] = is_number ? Value(rng_.pick({2.0, 0.7, 4.0})) : Value(b_.new_input({type}));
    }
  }

  void write_step(const Pattern::Step& step) {
    if (step.op == kGetItem) {
      const Value& source = step.arguments.at("x");
      require(source.is<Ref>() && results_.contains(source.name()), "a step with several results");
      const std::vector<Name>& pieces = results_.at(source.name());
      bound_[step.result] = Ref{pieces[pieces_taken_++ % pieces.size()]};
      return;
    }
    const std::vector<const Op*> ops = ops_for_aten_name(step.op);
    const Op& op = *(rng_.chance(0.7) ? ops.front() : rng_.pick(ops));
    Statement statement =
        b_.draw_around(op, [&](size_t index) { return argument(step, op, op.params[index]); });
    for (size_t i = 0; i < op.params.size(); ++i) {
      const Value* open = argument_for(step, op.params[i].name);
      if (open != nullptr && open->is<Ref>()) bound_.try_emplace(open->name(), statement.args[i]);
    }
    if (op.first && !first_operand_) first_operand_ = statement.args[0].as<Ref>();
    const std::vector<Name> results = b_.emit(std::move(statement));
    require(!results.empty(), "a result");
    results_[step.result] = results;
    bound_[step.result] = Ref{results[0]};
  }

  // Returns the step's argument for a parameter, or nothing to have it drawn.
  std::optional<Value> argument(const Pattern::Step& step, const Op& op, const Param& param) {
    const Value* stated = argument_for(step, param.name);
    std::optional<Value> value = stated == nullptr ? std::nullopt : resolved(*stated);
    if (!value || !fits(*value, param.domain.kind)) value = open_argument(step, op, param);
    if (!value) return std::nullopt;
    if (value->is<Ref>()) return varied_operand(value->as<Ref>());
    // A fused op draws other random numbers than a dropout does, so dropouts stay as they are.
    if (op.has(Trait::kRandom) || param.domain.kind == Kind::kTensors) return value;
    if (param.domain.kind == Kind::kOperand && takes(Variation::kBroadcast))
      return b_.supply({{b_.x().dtype, b_.broadcastable(b_.x().shape)}});
    return takes(Variation::kConstant) ? std::optional(param.domain.draw(b_)) : value;
  }

  std::optional<Value> resolved(const Value& stated) const {
    if (stated.is<Ref>()) {
      const auto found = bound_.find(stated.name());
      return found == bound_.end() ? std::nullopt : std::optional(found->second);
    }
    if (!stated.is<Value::List>()) return stated;
    Value::List items;
    for (const Value& item : stated.as<Value::List>()) {
      std::optional<Value> value = resolved(item);
      if (!value) return std::nullopt;
      items.push_back(*std::move(value));
    }
    return items;
  }

  // Chooses an argument that the pattern leaves open, where a free draw would seldom match it.
  std::optional<Value> open_argument(const Pattern::Step& step, const Op& op, const Param& param) {
    if (param.name == "shape" && first_operand_ && rng_.chance(0.4))
      return b_.type_of(*first_operand_).shape;
    if (!op.first || &param != op.params.data()) return std::nullopt;
    // An open first operand must fit the op's other operands, or else the pattern's earlier ops.
    for (const auto& [name, other] : step.arguments) {
      const std::optional<Value> value = resolved(other);
      if (value && value->is<Ref>()) return b_.supply({b_.type_of(*value)});
    }
    if (!first_operand_) return b_.pick(*op.first);
    return rng_.chance(0.4) ? *first_operand_ : b_.supply({b_.type_of(*first_operand_)});
  }

  Value varied_operand(const Ref& tensor) {
    const Tensor original = b_[tensor.name];
    if (original.index_bound > 0) return tensor;
    if (takes(Variation::kDType))
      return b_.apply("to",
                      {tensor, rng_.pick((rng_.chance(0.7) ? kFloats : kCommonDTypes).list())});
    const Statement* input = find_input(b_.program(), tensor.name);
    if (input == nullptr || !input->has(Trait::kSeeded) || original.rank() == 0) return tensor;
    Statement changed = *input;
    if (takes(Variation::kLayout)) {
      changed["layout"] = rng_.pick<Value>({"transposed", "strided", "expanded", "channels_last"});
    } else if (takes(Variation::kBroadcast)) {
      changed["shape"] = with_size(original.shape, static_cast<int>(b_.axis(original.rank())), 1);
    } else {
      return tensor;
    }
    changed.results = {b_.names().next("x")};
    return b_.declare(std::move(changed));
  }

  void add_second_user() {
    require(pattern_.steps.size() > 1, "an intermediate");
    b_.cursor() = bound_.at(pattern_.steps[rng_.below(pattern_.steps.size() - 1)].result).name();
    grow_pointwise(b_, 1);
    variation_ = Variation::kNone;
  }

  Builder& b_;
  Rng& rng_;
  const Pattern& pattern_;
  // The variation that has yet to be made.
  Variation variation_;
  bool may_vary_ = false;
  // The values that the pattern's names stand for, and all results of each step.
  std::map<Name, Value> bound_;
  std::map<Name, std::vector<Name>> results_;
  std::optional<Ref> first_operand_;
  size_t pieces_taken_ = 0;
};

bool can_be_written(const Pattern& pattern) {
  return std::ranges::all_of(pattern.steps, [](const Pattern::Step& step) {
    return step.op == kGetItem || !ops_for_aten_name(step.op).empty();
  });
}

}  // namespace

void add_pattern(Builder& b, const Pattern& pattern, Variation variation) {
  // With few distinct sizes, the operands that are drawn for different ops often fit each other.
  const int64_t size = b.size();
  b.with_sizes({size, size, b.size(), 2}, [&] {
    only_selected_ops(b, [&] { PatternWriter(b, pattern, variation).write(); });
  });
  turn_on_pass(b, pattern.pass);
}

void add_near_miss(Builder& b) {
  constexpr int kTries = 12;
  const std::vector<double>& weights = b.profile().pattern_weights;
  require(std::ranges::any_of(weights, [](double weight) { return weight > 0; }), "a pattern");
  const Pattern& pattern = b.profile().installed->patterns[b.rng().weighted(weights)];
  const auto add = [&] {
    add_pattern(b, pattern, static_cast<Variation>(b.rng().weighted({1, 3, 2, 1.5, 1.5, 1.5})));
  };
  const bool is_written = b.attempt(add, kTries);
  // A pattern that cannot be written also counts as tried. Otherwise it would keep the high weight
  // of an untried one, and crowd out the rest.
  b.note_choice(pattern.name);
  if (!is_written || b.rng().chance(0.4)) grow(b, 1);
}

std::vector<double> pattern_weights(const InstalledCompiler& installed) {
  std::map<std::string, double> patterns_in_file;
  std::map<std::string, double> variants;
  for (const Pattern& pattern : installed.patterns) {
    if (can_be_written(pattern) && variants[pattern.name]++ == 0) ++patterns_in_file[pattern.file];
  }
  // One file has dozens of patterns for attention, and one pattern has dozens of variants. The
  // square roots keep those from crowding out the rest.
  return map_to_vector(installed.patterns, [&](const Pattern& pattern) {
    if (!can_be_written(pattern)) return 0.0;
    const double weight = 1 / std::sqrt(patterns_in_file[pattern.file] * variants[pattern.name]);
    // A pattern of one op occurs in ordinary programs anyway, and few users turn optional passes
    // on.
    return weight * (pattern.steps.size() == 1 ? 0.4 : 1) * (pattern.pass.empty() ? 1 : 0.4);
  });
}

}  // namespace gradiff
