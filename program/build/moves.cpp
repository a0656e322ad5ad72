#include "program/build/moves.h"

#include <algorithm>

#include "program/language/rules.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr int kDeepestNesting = 7;

// Returns the moves that this program may use at `slot`, in random order, so that the order in
// which they were registered favours none of them.
std::vector<const Move*> shuffled_moves(Builder& b, Slot slot) {
  std::vector<const Move*> moves =
      filter(b.profile().moves, [&](const Move* move) { return move->slot == slot; });
  b.rng().shuffle(moves);
  return moves;
}

bool try_move(Builder& b, const Move& move, const Fill& fill) {
  return b.maybe(*move.feature, move.chance, [&] { move.make(b, fill); });
}

bool has_result(const Op& op) { return !op.has(Trait::kInPlace); }

bool carries_grad(Builder& b, const Name& name) {
  return b.checker().find(name) != nullptr && b[name].requires_grad();
}

// Keeps the chain of ops differentiable. If `before` requires grad but the latest result passes no
// gradient back, the chain continues from the sum or product of the two, or from `before` itself.
void keep_gradient_flowing(Builder& b, const Name& before, bool has_zero_gradient) {
  const Name after = b.cursor();
  const bool flows = carries_grad(b, after) && !has_zero_gradient;
  if (!carries_grad(b, before) || flows || before == after) return;
  const auto mix = [&] { b.apply(b.rng().pick({"add", "add", "mul"}), {Ref{before}, Ref{after}}); };
  if (b.rng().chance(0.25) || !b.attempt(mix)) b.cursor() = before;
}

void add_op(Builder& b) {
  const Name before = b.cursor();
  const Op& op = b.emit_any(has_result);
  // If the op gave a tensor without a gradient, such as a mask or a constant, sometimes apply
  // further ops to it. Compilers have passes that only such chains of ops reach.
  while (!carries_grad(b, b.cursor()) && carries_grad(b, before) && b.rng().chance(0.4))
    b.attempt([&] {
      b.emit_any([](const Op& next) { return next.first && has_result(next); }, {Ref{b.cursor()}});
    });
  keep_gradient_flowing(b, before, op.has(Trait::kZeroGradient));
}

void add_step(Builder& b, int ops) {
  const Name at_start = b.cursor();
  try_each_move(b, Slot::kBeforeOp);
  keep_gradient_flowing(b, at_start, true);

  const Name before = b.cursor();
  const Fill fill = [&] { grow(b, static_cast<int>(b.rng().between(1, ops))); };
  if (b.context().depth < kDeepestNesting && try_one_move(b, Slot::kAroundOps, fill))
    return keep_gradient_flowing(b, before, false);
  if (!try_one_move(b, Slot::kInsteadOfOp)) b.attempt([&] { add_op(b); }, 3);
}

// The arguments and results of the program's calls so far, and the globals that functions read.
std::vector<Name> names_seen_by_functions(const Program& program) {
  std::vector<Name> names;
  for (const Function& function : program.functions) append(names, free_names(function));
  for_each_statement(program.main, [&](const Statement& statement) {
    if (!statement.has(Trait::kCall)) return;
    append(names, statement.results);
    for_each_use(statement, [&](const Name& used) { names.push_back(used); });
  });
  return names;
}

}  // namespace

void try_each_move(Builder& b, Slot slot) {
  for (const Move* move : shuffled_moves(b, slot)) try_move(b, *move, {});
}

bool try_one_move(Builder& b, Slot slot, const Fill& fill) {
  return std::ranges::any_of(shuffled_moves(b, slot),
                             [&](const Move* move) { return try_move(b, *move, fill); });
}

void within_moves(Builder& b, Slot slot, double nesting, const Fill& fill) {
  for (const Move* move : shuffled_moves(b, slot)) {
    if (!b.wants(*move->feature, move->chance)) continue;
    return move->make(
        b, [&] { b.rng().chance(nesting) ? within_moves(b, slot, nesting, fill) : fill(); });
  }
  fill();
}

void grow(Builder& b, int ops) {
  const int goal = b.ops_emitted() + ops;
  for (int steps = 2 * ops + 2; steps > 0 && b.ops_emitted() < goal; --steps) {
    add_step(b, goal - b.ops_emitted());
  }
}

Ref grow_pointwise(Builder& b, int ops) {
  Ref latest{b.cursor()};
  const TensorType type = b.type_of(latest);
  const auto is_pointwise = [](const Op& op) {
    const bool in_group =
        op.group == "math" || op.group == "activation" || op.group == "arithmetic";
    // Ops that CUDA's autocast casts are left out, because they could keep the operand's dtype on
    // the CPU and yet change it on a GPU.
    return in_group && op.first->range == Range::kAny && op.cuda_cast == Cast::kKeep &&
           !op.has(Trait::kZeroGradient);
  };
  const auto step = [&] {
    b.emit_any(is_pointwise, {latest});
    require(b[b.cursor()].type() == type, "the same type");
    latest = {b.cursor()};
  };
  for (; ops > 0; --ops) b.attempt(step, 4);
  return latest;
}

void only_selected_ops(Builder& b, const Fill& fill) {
  const size_t first = b.block().size();
  fill();
  for (size_t i = first; i < b.block().size(); ++i)
    require(!b.profile().unselected_ops.contains(b.block()[i].op), "an op that is selected");
}

void add_write(Builder& b) {
  const bool records = b.context().records_grad();
  Ref base = b.any([&](const Tensor& t) { return !t.overlapping && !t.read_only; });
  if (records && b[base.name].leaf && b[base.name].requires_grad()) {
    // Autograd forbids a write to a leaf that requires grad. So write to a clone of the leaf
    // instead, or to a new input that does not require grad.
    base = b.rng().chance(0.5) ? b.apply("clone", {base})
                               : b.new_input({.type = b.type_of(base), .differentiable = false});
  }
  Ref target = base;
  for (int views = b.rng().pick({0, 0, 1, 1, 2}); views > 0; --views) {
    b.emit_any([](const Op& op) { return op.has(Trait::kView) || op.has(Trait::kMaybeView); },
               {target});
    target = {b.cursor()};
  }
  b.emit_any([](const Op& op) { return op.has(Trait::kInPlace); }, {target});
  b.cursor() = b.rng().chance(0.8) ? base.name : target.name;
}

Ref choose_subject(Builder& b, const std::function<bool(const Tensor&)>& accept) {
  const std::vector<Name> seen = names_seen_by_functions(b.program());
  const std::vector<Name> preferred =
      filter(b.pool(accept), [&](const Name& name) { return contains(seen, name); });
  return !preferred.empty() && b.rng().chance(0.8) ? Ref{b.rng().pick(preferred)} : b.any(accept);
}

void branch_on(Builder& b, const Ref& tensor) {
  b.cursor() = tensor.name;
  const Ref other = grow_pointwise(b, 1);
  Statement branch = b.draw(op_named("choose"), {tensor, other, "requires_grad", tensor});
  if (b.rng().chance(0.5)) branch["when"] = branch.op->params[2].domain.draw(b);
  b.emit(std::move(branch));
}

void share_memory(Builder& b, Value::List& arguments) {
  std::vector<std::pair<Value*, Value*>> pairs;
  for (Value& one : arguments) {
    for (Value& other : arguments) {
      if (&one != &other && b.is_tensor(one) && b.is_tensor(other) &&
          b.type_of(one) == b.type_of(other))
        pairs.emplace_back(&one, &other);
    }
  }
  require(!pairs.empty(), "two arguments of one type");
  const auto [first, second] = b.rng().pick(pairs);
  const Tensor like = b[first->name()];
  if (like.rank() == 0 || b.rng().chance(0.2)) return void(*second = *first);

  // The two arguments become slices of one larger tensor, at different random offsets along `dim`.
  const int dim = b.rng().chance(0.5) ? 0 : static_cast<int>(b.rng().below(like.shape.size()));
  const int64_t step = b.rng().pick({1, 1, 1, 2});
  const int64_t span = step * like.size(dim);
  const int64_t slack = b.rng().between(1, span);
  const Ref buffer = b.new_input({.type = {like.dtype, with_size(like.shape, dim, span + slack)},
                                  .differentiable = like.requires_grad()});
  const Ref base = like.leaf ? buffer : b.apply("clone", {buffer});
  const int64_t offset = b.rng().between(1, slack);
  const int64_t start = b.rng().between(0, slack - offset);
  *first = b.apply("slice", {base, dim, start, start + span, step});
  *second = b.apply("slice", {base, dim, start + offset, start + offset + span, step});
}

}  // namespace gradiff
