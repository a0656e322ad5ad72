#include "generators/inductor/parallel_branches.h"

#include <algorithm>

#include "generators/inductor/settings.h"
#include "program/build/moves.h"
#include "program/language/rules.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using Branches = std::vector<Ref>;

int64_t any_dim(Builder& b, int64_t rank) { return b.rng().between(-rank, rank - 1); }

Branches as_branches(const std::vector<Name>& names) {
  return map_to_vector(names, [](const Name& name) { return Ref{name}; });
}

// Returns `count` tensors of one type, which are usually the pieces of one input.
Branches make_branches(Builder& b, int64_t count) {
  Shape shape = b.shape({2, 3});
  const DType dtype = b.profile().dtype;
  const int64_t dim = b.rng().chance(0.5) ? 1 : b.rng().between(0, std::ssize(shape) - 1);
  const int64_t size = shape[dim];
  switch (b.rng().weighted({3, 1, 2, 1})) {
    case 0:
      shape[dim] *= count;
      return as_branches(b.emit(make("split", {b.new_input({{dtype, shape}}), size, dim})));
    case 1:
      shape[dim] *= count;
      return as_branches(b.emit(make("chunk", {b.new_input({{dtype, shape}}), count, dim})));
    case 2:
      shape.insert(shape.begin() + dim, count);
      return as_branches(b.emit(make("unbind", {b.new_input({{dtype, shape}}), dim})));
    default:
      Branches inputs;
      while (std::ssize(inputs) < count) inputs.push_back(b.new_input({{dtype, shape}}));
      return inputs;
  }
}

// Applies one op to every branch. Each gets its own weights, or all share the first one's.
void apply_to_each(Builder& b, Branches& branches) {
  const Op& op = op_named(b.rng().pick({"linear", "linear", "matmul", "layer_norm", "tanh",
                                        "sigmoid", "relu", "clamp", "nan_to_num", "detach", "add",
                                        "sub", "mul", "div", "reshape", "squeeze", "unsqueeze"}));
  const Statement model = b.draw(op, {branches[0]});
  const bool shares_weights = b.rng().chance(0.25);
  // One branch may have other arguments, which a pass must notice before it batches the ops.
  const size_t odd_one = b.rng().below(4 * branches.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    Statement statement = i == odd_one ? b.draw(op, {branches[i]}) : model;
    for (Value& argument : statement.args) {
      if (!shares_weights && i > 0 && b.is_tensor(argument) && &argument != statement.args.data())
        argument = b.new_input({b.type_of(argument)});
    }
    statement.args[0] = branches[i];
    branches[i] = {b.emit(std::move(statement)).at(0)};
  }
}

// Sometimes disturbs the list, so that joining it no longer undoes the cut.
void vary_order(Builder& b, Branches& branches) {
  const auto place = branches.begin() + b.rng().between(0, std::ssize(branches) - 1);
  switch (b.rng().weighted({5, 1, 1, 1, 1.5})) {
    case 1:
      return std::iter_swap(place, branches.begin());
    case 2:
      branches.erase(place);
      return;
    case 3:
      *place = branches.back();
      return;
    case 4:
      branches.insert(place, b.new_input({b.type_of(*place)}));
      return;
    default:
      return;
  }
}

void join_branches(Builder& b, Branches branches) {
  vary_order(b, branches);
  const bool is_stack = b.rng().chance(0.45);
  const int64_t rank = b.type_of(branches[0]).rank() + (is_stack ? 1 : 0);
  const int64_t dim = b.rng().chance(0.4) ? 1 : any_dim(b, rank);
  const Ref joined =
      b.apply(is_stack ? "stack" : "cat", {Value::List(branches.begin(), branches.end()), dim});
  if (!b.rng().chance(0.4)) return;
  b.emit(
      b.draw(op_named(b.rng().pick({"reshape", "tanh", "linear", "split", "unbind"})), {joined}));
}

}  // namespace

void add_parallel_branches(Builder& b) {
  const InstalledCompiler* installed = b.profile().installed;
  require(installed != nullptr && !b.profile().has(kLargeSizes), "small tensors and known passes");
  b.with_sizes({1, 2, 3, 4, 4, 8}, [&] {
    only_selected_ops(b, [&] {
      // The passes batch ops only if there are five or more.
      Branches branches = make_branches(b, b.rng().pick({2, 3, 5, 5, 6}));
      for (int ops = b.rng().pick({0, 0, 1, 1, 2}); ops > 0; --ops) apply_to_each(b, branches);
      for (int joins = b.rng().pick({1, 1, 2}); joins > 0; --joins) join_branches(b, branches);
    });
  });
  // Few passes are turned on in some programs, because one pass can remove what the next looks for.
  const double share = b.rng().pick({0.0, 0.2, 0.5});
  for (const auto* passes : {&installed->pre_grad_passes, &installed->post_grad_passes}) {
    for (const std::string& pass : *passes) {
      if (b.rng().chance(share)) turn_on_pass(b, pass);
    }
  }
}

}  // namespace gradiff
