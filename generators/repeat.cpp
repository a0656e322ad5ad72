// Draws the changes between two calls of a compiled function, which Dynamo's guards must notice.
#include "generators/repeat.h"

#include "program/build/moves.h"

#include "support/containers.h"

namespace gradiff {
namespace {

using Arguments = Value::List;

// Makes the declaration of a new input that can replace this tensor argument of a call. It has the
// argument's dtype and shape, but a new name and new values.
Statement stand_in(Builder& b, const Value& argument) {
  const Tensor& tensor = b[argument.name()];
  Statement fresh = make_input(b.program(), b.names().next("x"), tensor, tensor.requires_grad());
  const Statement* original = find_input(b.program(), argument.name());
  if (original == nullptr || !original->has(Trait::kSeeded)) return fresh;
  Statement copy = *original;
  copy.results = fresh.results;
  copy["seed"] = fresh["seed"];
  return copy;
}

// Makes a new input declaration like each tensor in `arguments`, and lets `change` edit it. If
// `change` returns true, the new input replaces that argument. Throws RuleError if none is
// replaced.
void replace_inputs(Builder& b, Arguments& arguments,
                    const std::function<bool(Statement&)>& change) {
  bool changed = false;
  for (Value& argument : arguments) {
    if (!b.is_tensor(argument)) continue;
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
  require(b.is_tensor(argument), "a tensor");
  return argument;
}

void change_values(Builder& b, Arguments& arguments) {
  replace_inputs(b, arguments, [&](Statement&) { return b.rng().chance(0.7); });
}

// Picks the size of one dim of an argument, and replaces it in all arguments with what `draw`
// gives.
void replace_size(Builder& b, Arguments& arguments, const std::function<int64_t(int64_t)>& draw) {
  const Shape shape = b.type_of(any_tensor_argument(b, arguments)).shape;
  require(!shape.empty(), "a dim");
  const Value from = b.rng().pick(shape);
  const Value to = draw(from.as<int64_t>());
  replace_inputs(b, arguments, [&](Statement& input) {
    auto& sizes = input["shape"].as<Value::List>();
    const bool has_size = contains(sizes, from);
    std::ranges::replace(sizes, from, to);
    return has_size;
  });
}

void change_size(Builder& b, Arguments& arguments) {
  replace_size(b, arguments, [&](int64_t size) {
    return b.rng().chance(0.2) ? 1 : size + b.rng().between(1, 3);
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

}  // namespace

Statement change_call(Builder& b, const Statement& call) {
  const Name& function = call["function"].name();
  Arguments arguments = call["arguments"].items();
  const bool changed = change_scalars(b, arguments) || try_one_move(b, Slot::kBetweenCalls);
  if (!b.maybe(kAliasing, 0.6, [&] { share_memory(b, arguments); }) &&
      b.rng().chance(changed ? 0.2 : 0.85)) {
    b.rng().pick({change_values, change_size, change_size, change_layout, change_dtype})(b,
                                                                                         arguments);
  }
  return make_call(function, std::move(arguments));
}

Statement call_across_threshold(Builder& b, const Statement& call) {
  Arguments arguments = call["arguments"].items();
  replace_size(b, arguments, [&](int64_t size) {
    // Below 2, Dynamo would compile again. The other sizes are just past a vector's width, an
    // unrolled loop, a block, or a chunk of a long sum.
    const auto other = b.rng().pick<int64_t>({2, 3, 7, 9, 17, 33, 70, 129, 1025, 4099});
    require(other != size, "another size");
    return other;
  });
  for (const Value& argument : arguments) {
    require(!b.is_tensor(argument) || b[argument.name()].numel() <= 4 * b.profile().most_elements,
            "a small input");
  }
  return make_call(call["function"].name(), std::move(arguments));
}

}  // namespace gradiff
