// A compiled function is called again after something has changed that its guards should notice.
#include "generators/moves.h"
#include "program/language/rules.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using enum Feature;
using Arguments = Value::List;

bool is_tensor(const Builder& b, const Value& argument) {
  return argument.is<Ref>() &&
         std::holds_alternative<TensorId>(b.checker().binding(argument.name()));
}

// A declaration that could stand in for the argument, under a new name and with new values.
Statement stand_in(Builder& b, const Value& argument) {
  const Tensor& tensor = b[argument.name()];
  Statement fresh = make_input(b.program(), b.names().next("x"), tensor, tensor.requires_grad());
  const Statement* original = find_input(b.program(), argument.name());
  if (original == nullptr || !original->is("tensor")) return fresh;
  Statement copy = *original;
  copy.results = fresh.results;
  copy["seed"] = fresh["seed"];
  return copy;
}

// Replaces each tensor argument for which `change` returns true.
void replace_inputs(Builder& b, Arguments& arguments,
                    const std::function<bool(Statement&)>& change) {
  bool changed = false;
  for (Value& argument : arguments) {
    if (!is_tensor(b, argument)) continue;
    Statement input = stand_in(b, argument);
    if (!change(input)) continue;
    argument = b.declare(std::move(input));
    changed = true;
  }
  require(changed, "an argument to change");
}

Value& any_tensor_argument(Builder& b, Arguments& arguments) {
  require(!arguments.empty(), "an argument");
  Value& argument = arguments[b.rng().below(arguments.size())];
  require(is_tensor(b, argument), "a tensor");
  return argument;
}

void change_values(Builder& b, Arguments& arguments) {
  replace_inputs(b, arguments, [&](Statement&) { return b.rng().chance(0.7); });
}

void change_size(Builder& b, Arguments& arguments) {
  const Shape shape = b.type_of(any_tensor_argument(b, arguments)).shape;
  require(!shape.empty(), "a dim");
  const Value from = b.rng().pick(shape);
  const Value to = b.rng().chance(0.2) ? 1 : from.as<int64_t>() + b.rng().between(1, 3);
  replace_inputs(b, arguments, [&](Statement& input) {
    auto& sizes = input["shape"].as<Value::List>();
    const bool has_size = contains(sizes, from);
    std::ranges::replace(sizes, from, to);
    return has_size;
  });
}

void change_layout(Builder& b, Arguments& arguments) {
  replace_inputs(b, arguments, [&](Statement& input) {
    input["layout"] = b.rng().pick<Value>({"contiguous", "transposed", "strided", "expanded"});
    return b.rng().chance(0.6);
  });
}

void change_dtype(Builder& b, Arguments& arguments) {
  const Value from = b.type_of(any_tensor_argument(b, arguments)).dtype;
  const Value to = b.rng().pick(kFloats.list());
  replace_inputs(b, arguments,
                 [&](Statement& input) { return std::exchange(input["dtype"], to) == from; });
}

// On a leaf that the function may capture, as when a layer is frozen or unfrozen.
void toggle_requires_grad(Builder& b, Arguments& /*arguments*/) {
  std::vector<Name> captured;
  for (const Function& function : b.program().functions) append(captured, free_names(function));
  const auto can_toggle = [](const Tensor& t) { return t.leaf && !t.view && is_float(t.dtype); };
  captured = filter(b.pool(can_toggle), [&](const Name& name) { return contains(captured, name); });
  const Ref leaf = captured.empty() ? b.any(can_toggle) : Ref{b.rng().pick(captured)};
  b.emit(make("requires_grad_", {leaf, !b[leaf.name].requires_grad()}));
}

void update_leaf(Builder& b, Arguments& /*arguments*/) {
  const Ref leaf = b.any([](const Tensor& t) { return t.leaf && is_float(t.dtype); });
  b.in_scope(make("no_grad"), [&] { b.emit(make("mul_", {leaf, 0.5})); });
  if (b[leaf.name].has_grad) b.emit(make("zero_grad", {leaf}));
}

bool change_scalars(Builder& b, Arguments& arguments) {
  bool changed = false;
  for (Value& argument : arguments) {
    if (argument.is<double>())
      argument = argument.number() * b.rng().pick({0.25, 0.5, 0.75, 1.5}) + 0.125;
    if (argument.is<int64_t>()) argument = argument.as<int64_t>() + 1;
    changed = changed || argument.is_number();
  }
  return changed;
}

void change_autocast_object(Builder& b) {
  const std::vector<Name> objects = b.checker().visible_autocast_objects();
  require(!objects.empty(), "an autocast object");
  const Name& object = b.rng().pick(objects);
  const auto id = static_cast<size_t>(std::get<AutocastObjectId>(b.checker().binding(object)));
  const bool was_f16 = b.checker().facts().autocast_objects[id] == DType::kF16;
  b.emit(make("set_autocast_dtype", {Ref{object}, was_f16 ? DType::kBF16 : DType::kF16}));
}

// The one that is called, or one within it.
void hook_some_module(Builder& b) {
  const auto modules = filter(b.program().functions, [](const Function& each) {
    return each.wrapper("module") != nullptr;
  });
  require(!modules.empty(), "a module");
  add_module_hook(b, b.rng().pick(modules).name);
}

}  // namespace

void overlap_arguments(Builder& b, Arguments& arguments) {
  std::vector<std::pair<Value*, Value*>> pairs;
  for (Value& one : arguments) {
    for (Value& other : arguments) {
      if (&one != &other && is_tensor(b, one) && is_tensor(b, other) &&
          b.type_of(one) == b.type_of(other))
        pairs.emplace_back(&one, &other);
    }
  }
  require(!pairs.empty(), "two arguments of one type");
  const auto [first, second] = b.rng().pick(pairs);
  const Tensor model = b[first->name()];
  if (model.rank() == 0 || b.rng().chance(0.2)) return void(*second = *first);
  const int64_t length = model.size(0);
  const int64_t offset = b.rng().between(1, length);
  const Ref buffer = b.new_input({.type = {model.dtype, with_size(model.shape, 0, length + offset)},
                                  .differentiable = model.requires_grad()});
  const Ref base = model.leaf ? buffer : b.apply("clone", {buffer});
  *first = b.apply("slice", {base, 0, kNone, length, 1});
  *second = b.apply("slice", {base, 0, offset, kNone, 1});
}

Statement change_call(Builder& b, const Statement& call) {
  const Name& function = call["function"].name();
  Arguments arguments = call["arguments"].items();
  const bool changed = change_scalars(b, arguments) ||
                       b.maybe(kAutocastObject, 0.6, [&] { change_autocast_object(b); }) ||
                       b.maybe(kModuleHook, 0.6, [&] { hook_some_module(b); });
  if (!b.maybe(kAliasing, 0.6, [&] { overlap_arguments(b, arguments); }) &&
      b.rng().chance(changed ? 0.2 : 0.85)) {
    b.rng().pick({change_values, change_size, change_size, change_layout, change_dtype,
                  toggle_requires_grad, update_leaf})(b, arguments);
  }
  return make_call(function, std::move(arguments));
}

}  // namespace gradiff
