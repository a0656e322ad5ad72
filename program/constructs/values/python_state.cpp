// Python objects that a compiled function reads and changes. `s = state(list, x)` makes one, and
// `store`, `load`, `pop` and `increment` use it. Dynamo must guard on what a function reads from
// such an object, and repeat each change after the graph has run.
#include <algorithm>
#include <array>

#include "program/build/moves.h"
#include "program/language/table.h"
#include "program/python/writer.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Feature kPythonState{
    .name = "python_state",
    .share = 0.06,
    .description = "attributes, lists, dicts and closures that a compiled function changes",
    .companion = &kRepeatCall,
    .is_costly = true,
    .tests_no_kernels = true,
    .needs_dynamo = true};

// The Python templates for one sort of state.
struct StateSyntax {
  std::string_view sort, create, load, store, increment;
};

constexpr std::array<StateSyntax, 5> kStateSyntax{{
    {"list", "[{value}]", "{state}[{index}]", "{state}.append({value})", "{state}[-1] += {by}"},
    {"dict", "dict(value={value})", "{state}[\"value\"]", "{state}[\"value\"] = {value}",
     "{state}[\"value\"] += {by}"},
    {"attribute", "_Holder({value})", "{state}.value", "{state}.value = {value}",
     "{state}.value += {by}"},
    {"module", "_ModuleHolder({value})", "{state}.value", "{state}.value = {value}",
     "{state}.value += {by}"},
    {"closure", "_closure({value})", "{state}()", "{state}({value})", "{state}({state}() + {by})"},
}};

constexpr std::string_view kHolder = R"(
class _Holder:
    def __init__(self, value):
        self.value = value
)";

constexpr std::string_view kModuleHolder = R"(
class _ModuleHolder(torch.nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value
)";

constexpr std::string_view kClosure = R"(
def _closure(value):
    def _access(_new=None):
        nonlocal value
        if _new is not None:
            value = _new
        return value
    return _access
)";

const StateSyntax& syntax_of(const std::string& sort) {
  return *std::ranges::find(kStateSyntax, sort, &StateSyntax::sort);
}

// Finds the syntax for the state that a statement uses, from the statement that made that state.
const StateSyntax& syntax_for(const PythonWriter& out, const Statement& user) {
  std::string sort;
  for_each_statement(out.program().main, [&](const Statement& each) {
    if (contains(each.results, user["state"].name())) sort = each["sort"].word();
  });
  return syntax_of(sort);
}

Binding binding_of(const Checker& checker, const Value& value) {
  return value.is<Ref>() ? checker.binding(value.name()) : Binding(value);
}

// Returns the state that the statement uses. Its Python depends on its sort, so it must go by its
// own name, from which `syntax_for` finds that.
Object& state_of(Checker& checker, const Statement& statement) {
  const Name& name = statement["state"].name();
  // The checker follows each statement once, so it could not tell what a state holds after a
  // callback or an error.
  checker.avoid(checker.context().in_callback || checker.context().catches_errors, "state here");
  Object& state = checker.object(name, op_named("state"));
  require(state.name == name && !checker.is_local(name), "the name under which the state was made");
  return state;
}

void create_state(Checker& checker, const Statement& statement, const Args& args) {
  require(!checker.in_function(), "a state to be made outside functions");
  checker.define_object(statement, args.word("sort"), {binding_of(checker, statement["value"])});
}

void run_store(Checker& checker, const Statement& store, const Args& /*args*/) {
  Object& state = state_of(checker, store);
  if (state.sort != "list") state.items.clear();
  state.items.push_back(binding_of(checker, store["value"]));
}

void run_load(Checker& checker, const Statement& load, const Args& args) {
  const Object& state = state_of(checker, load);
  const int64_t index = args.integer("index"), count = std::ssize(state.items);
  require(-count <= index && index < count, "an index within the state");
  checker.define_results(load, {state.items[(index + count) % count]});
}

void run_pop(Checker& checker, const Statement& pop, const Args& /*args*/) {
  Object& state = state_of(checker, pop);
  require(state.items.size() > 1, "a list with more than one item");
  const Binding last = state.items.back();
  state.items.pop_back();
  checker.define_results(pop, {last});
}

void run_increment(Checker& checker, const Statement& increment, const Args& args) {
  Value* number = std::get_if<Value>(&state_of(checker, increment).items.back());
  require(number != nullptr && number->is_number(), "a state that holds a number");
  const double sum = number->number() + args.number("by");
  require(std::abs(sum) <= 2 * limits::kAttribute, "a small number");
  const bool is_whole = number->is<int64_t>() && !args["by"].value.is<double>();
  *number = is_whole ? Value(static_cast<int64_t>(sum)) : Value(sum);
}

void lift_state(PythonWriter& out, const Statement& state) {
  const std::string& sort = state["sort"].word();
  if (sort == "attribute") out.add_definition(std::string(kHolder));
  if (sort == "module") out.add_definition(std::string(kModuleHolder));
  if (sort == "closure") out.add_definition(std::string(kClosure));
  out.assign(state, out.spell(state).fill(syntax_of(sort).create));
}

auto lift_with(std::string_view StateSyntax::*pattern) {
  return [pattern](PythonWriter& out, const Statement& statement) {
    out.assign(statement, out.spell(statement).fill(syntax_for(out, statement).*pattern));
  };
}

Ref any_state(Builder& b) {
  const std::vector<Name> states = b.checker().visible_objects(&op_named("state"));
  require(!states.empty(), "a state");
  return {b.rng().pick(states)};
}

const std::vector<Binding>& items_of(Builder& b, const Ref& state) {
  return b.checker().object(state.name, op_named("state")).items;
}

bool holds_number(Builder& b, const Ref& state) {
  return std::holds_alternative<Value>(items_of(b, state).back());
}

void add_state(Builder& b) {
  const Value first = b.rng().chance(0.5)
                          ? b.rng().pick<Value>({1, 2, 0.5})
                          : b.new_input({.type = {DType::kF32, {}}, .differentiable = false});
  const Value sort = b.rng().chance(0.25) ? "list" : op_named("state").params[0].domain.draw(b);
  b.emit(make("state", {sort, first}));
}

void change_state(Builder& b) {
  const Ref state = any_state(b);
  if (holds_number(b, state)) {
    b.emit(b.rng().chance(0.6) ? make("increment", {state})
                               : make("store", {state, b.rng().pick<Value>({3, 1.5, -1})}));
    return;
  }
  const Value tensor = b.pick({kFloats});
  b.emit(make("store", {state, b.rng().chance(0.6) ? b.apply("detach", {tensor}) : tensor}));
  b.cursor() = tensor.name();
}

// Combines what a state holds with a tensor, so that a stale or lost value changes a result.
void use_state(Builder& b, const Ref& state, const Statement& read) {
  const Value x = b.pick({kFloats});
  Ref held{b.emit(read).at(0)};
  if (!holds_number(b, state) && b[held.name].shape != b.type_of(x).shape)
    held = b.apply("mean", {held});
  b.apply(b.rng().pick({"mul", "add"}), {x, held});
}

void read_state(Builder& b) {
  const Ref state = any_state(b);
  const bool pops = items_of(b, state).size() > 1 && b.rng().chance(0.7);
  use_state(b, state, pops ? make("pop", {state}) : make("load", {state}));
}

// Reads the last items of every state outside the compiled function, where results are compared.
void observe_states(Builder& b) {
  for (const Name& name : b.checker().visible_objects(&op_named("state"))) {
    const Ref state{name};
    for (int64_t back = std::min<int64_t>(2, std::ssize(items_of(b, state))); back > 0; --back)
      use_state(b, state, make("load", {state, -back}));
  }
}

}  // namespace

void declare_python_state(Table& t) {
  t.group("python_state", Form::kAction);
  const auto sorts =
      map_to_vector(kStateSyntax, [](const StateSyntax& s) { return std::string(s.sort); });
  t.add("state")
      .arg("sort", one_of(sorts))
      .arg("value", {Kind::kOperand})
      .does(create_state)
      .has_one_result()
      .lifted(lift_state)
      .identified([](const Statement& s, const Program&) {
        return std::vector{"Python state in a " + s["sort"].word()};
      });
  const auto user = [&](const char* name) -> Op& {
    return t.add(name).arg("state", {Kind::kName}).not_in_signatures();
  };
  user("store")
      .arg("value", {Kind::kOperand})
      .does(run_store)
      .lifted(lift_with(&StateSyntax::store));
  user("load")
      .option("index", -1, {Kind::kInteger})
      .does(run_load)
      .has_one_result()
      .lifted(lift_with(&StateSyntax::load));
  user("pop").does(run_pop).has_one_result().spelled(
      [](const Spelling& s) { return s.fill("{state}.pop()"); });
  user("increment")
      .option("by", 1, {Kind::kNumber})
      .does(run_increment)
      .lifted(lift_with(&StateSyntax::increment));

  t.generate(Slot::kSetUp, kPythonState, 1, add_state);
  t.generate(Slot::kSetUp, kPythonState, 0.3, add_state);
  t.generate(Slot::kBeforeOp, kPythonState, 0.35, change_state);
  t.generate(Slot::kInsteadOfOp, kPythonState, 0.3, read_state);
  t.generate(Slot::kAfterCall, kPythonState, 1, observe_states);
  t.generate(Slot::kBetweenCalls, kPythonState, 0.5, change_state);
}

}  // namespace gradiff
