#include "generators/mutate.h"

#include <algorithm>
#include <array>

#include "generators/generate.h"
#include "generators/profile.h"
#include "generators/repeat.h"
#include "program/build/moves.h"
#include "program/constructs/autograd/backward.h"
#include "program/constructs/compiler/compile.h"
#include "program/constructs/values/opaque.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr int kTries = 12;
// A mutant may have at most this many ops, because compile time grows with size and small programs
// show the same bugs.
constexpr int kMostOps = 40;
// The most elements that a tensor in a mutated program may have. Changing one size can enlarge many
// dims at once, and the oracle takes minutes to judge a huge tensor.
constexpr int64_t kMostElementsAfterResize = 1 << 16;

// Multiplies some of the floating-point numbers in `values` by a factor between 0 and 1, so that a
// probability or a rate stays valid. Returns whether any was scaled.
bool scale_reals(Value::List& values, Rng& rng) {
  bool changed = false;
  for (Value& value : values) {
    if (value.is<Value::List>()) changed |= scale_reals(value.as<Value::List>(), rng);
    if (!value.is<double>() || rng.chance(0.3)) continue;
    value = value.number() * rng.pick({0.1, 0.5, 0.9});
    changed = true;
  }
  return changed;
}

// Each public method makes one change to the program, and throws RuleError or ProgramError if the
// change does not fit.
class Mutation {
 public:
  Mutation(Program& program, const Selection& selection, const Profile& profile, Rng& rng)
      : program_(program), selection_(selection), profile_(profile), rng_(rng) {}

  // Inserts ops before a statement: `b = f(a)` becomes `t = g(a)` and `b = f(t)`.
  void insert() {
    insert_before(choose([](const Statement&) { return true; }),
                  [&](Builder& b) { grow(b, static_cast<int>(rng_.between(1, 3))); });
  }

  // Draws an op or its arguments again: `b = f(a, 1)` becomes `b = f(a, 2)` or `b = g(a)`.
  void redraw() {
    if (uses(program_, Trait::kOpaque) && rng_.chance(0.5)) return redraw_opaque();
    const size_t index =
        choose([](const Statement& s) { return s.op->form == Form::kTensorOp && s.op->first; });
    const Statement old = at(index).statement();
    std::vector<Name> results;
    Block block = build_at(index, [&](Builder& b) {
      const bool same_op = rng_.chance(0.4);
      b.emit_any(
          [&](const Op& op) {
            return same_op ? &op == old.op : op.group == old.op->group && op.first;
          },
          {old.args[0]});
      results = b.block().back().results;
    });
    require(results.size() == old.results.size(), "as many results");
    block.back().results = old.results;
    replace(at(index), std::move(block));
  }

  // Mutates an opaque op, by scaling its floating-point arguments or by replacing it with a
  // declared op: `b = torch.f(a, 0.5)` becomes `b = torch.f(a, 0.25)` or `b = g(a)`.
  void redraw_opaque() {
    const size_t index = choose([](const Statement& s) { return s.has(Trait::kOpaque); });
    Statement old = at(index).statement();
    if (rng_.chance(0.6) && scale_reals(old.args, rng_)) return replace(at(index), {old});
    require(!first_use(old).empty() && old.results.size() == 1, "an operand and a result");
    Block block = build_at(index, [&](Builder& b) {
      b.emit_any([](const Op& op) { return op.first && !op.has(Trait::kInPlace); },
                 {Ref{first_use(old)}});
    });
    require(block.back().results.size() == 1, "one result");
    block.back().results = old.results;
    replace(at(index), std::move(block));
  }

  // Removes a statement such as `b = f(a)`, and makes the users of `b` use `a`.
  void remove() {
    const Place place =
        at(choose([](const Statement& s) { return !s.has(Trait::kCall) && s.body.empty(); }));
    const Statement old = place.statement();
    replace(place, {});
    if (const Name operand = first_use(old); old.results.size() == 1 && !operand.empty())
      replace_uses(program_, old.results[0], operand);
  }

  // Gives a statement other operands of the same shape: `c = f(a)` becomes `c = f(b)`.
  void rewire() {
    const size_t index = choose(
        [](const Statement& s) { return s.op->form == Form::kTensorOp || !s.results.empty(); });
    Statement changed = at(index).statement();
    build_at(index, [&](Builder& b) {
      const std::vector<Name> tensors = b.pool([](const Tensor&) { return true; });
      for_each_use(changed, [&](Name& used) {
        if (!contains(tensors, used) || rng_.chance(0.5)) return;
        used = b.any([&](const Tensor& other) { return other.shape == b[used].shape; }).name;
      });
    });
    at(index).statement() = std::move(changed);
  }

  // Puts statements into a new scope: `a; b` becomes, for example, `autocast(bf16) { a; b }`.
  void wrap() {
    const std::vector<Move> scopes = filter(all_moves(), [&](const Move& move) {
      return move.slot == Slot::kAroundCall && allows(*move.feature);
    });
    require(!scopes.empty(), "a kind of scope");
    const Move& move = scopes[rng_.weighted(map_to_vector(scopes, std::mem_fn(&Move::chance)))];
    const size_t index = choose([](const Statement&) { return true; });
    const Block run = run_from(at(index));
    Block wrapped = build_at(index, [&](Builder& b) {
      move.make(b, [&] {
        for (const Statement& statement : run) b.emit(statement);
      });
    });
    const Place place = at(index);
    place.block->erase(place.position() + 1, place.position() + std::ssize(run));
    replace(place, std::move(wrapped));
  }

  // Picks a construct in the program, and applies one of the edits with which the reducer would
  // simplify it, such as turning `inference_mode` into `no_grad`.
  void simplify_construct() {
    const Place place = at(choose([](const Statement& s) { return bool(s.op->simplifications); }));
    rng_.pick(place.statement().op->simplifications(place.statement()))(program_, place);
  }

  // Removes a scope but keeps its body: `scope { a }` becomes `a`.
  void unwrap_scope() {
    unwrap(at(choose([](const Statement& s) { return s.op->form == Form::kScope; })));
  }

  // Moves statements into a new function with a wrapper such as `compile`, and calls that function
  // in their place.
  void outline() {
    const std::vector<const Op*> wrappers = filter(all_ops(), [&](const Op* op) {
      return op->wrapper.outlining != nullptr && allows(*op->wrapper.outlining);
    });
    require(!wrappers.empty(), "a kind of function");
    NameSource names(program_);
    const Place place = at(choose([](const Statement& s) { return !s.results.empty(); }));
    Function function{.name = names.next("f"), .wrappers = {make(rng_.pick(wrappers)->name)}};
    function.body = cut_run(place);
    const std::vector<Name> defined = defined_names(function.body);
    function.returns = filter(defined, [&](const Name& name) {
      return name == defined.back() || is_used(program_, name);
    });
    const std::vector<Name> results = function.returns;
    Statement call = close_over(program_, function, {}, names);
    call.results = results;
    freshen_locals(function, names);
    place.block->insert(place.position(), std::move(call));
    program_.functions.push_back(std::move(function));
  }

  // Draws a compiled function's options again: `compile` becomes, for example, `compile(dynamic)`.
  void recompile() {
    require(!program_.functions.empty() && allows(kCompileOptions), "a function");
    const size_t function = rng_.below(program_.functions.size());
    require(program_.functions[function].wrapper(Trait::kCompiles) != nullptr,
            "a compiled function");
    build_at(0, [&](Builder& b) {
      Statement& compile = *program_.functions[function].wrapper(Trait::kCompiles);
      compile = b.draw(*compile.op);
    });
  }

  // Gives an input another dtype, layout, kind of values or `requires_grad`.
  void change_input() {
    require(!program_.declarations.empty(), "an input");
    Statement& input = program_.declarations[rng_.below(program_.declarations.size())];
    require(input.has(Trait::kSeeded) && input["values"] == "normal", "a plain input");
    const size_t change =
        rng_.weighted({weight(kMixedDtypes), weight(kLayout), weight(kEdgeValues), 0.5});
    if (change == 0) input["dtype"] = rng_.pick(kFloats.list());
    if (change == 1)
      input["layout"] =
          Word{rng_.pick(input.op->params[input.op->index_of("layout")].domain.words)};
    if (change == 2) draw_edge_values(input, rng_);
    if (change == 3) input["requires_grad"] = !input.flag("requires_grad");
  }

  // Picks the size of one dim of an input, and replaces that size throughout the program's shapes.
  // For example, every 4 becomes 7.
  void change_size() {
    require(!program_.declarations.empty(), "an input");
    const Statement& input = rng_.pick(program_.declarations);
    require(input.has(Trait::kSeeded) && !input["shape"].items().empty(), "an input with dims");
    const int64_t from = rng_.pick(input["shape"].items()).as<int64_t>();
    resize(program_, from, std::min(rng_.pick(profile_.sizes), 4 * from));
  }

  // Appends one more call of a function, after changing something that the call depends on.
  void repeat() {
    require(allows(kRepeatCall), "repeated calls");
    const Place place = at(choose([](const Statement& s) { return s.has(Trait::kCall); }));
    require(place.owner == nullptr, "a call in main");
    const Statement call = place.statement();
    append(program_.main, build(check(program_, device(), Strictness::kStrict), [&](Builder& b) {
             const Statement changed = change_call(b, call);
             std::vector<Name> outputs;
             within_moves(b, Slot::kAroundCall, 0.25, [&] { outputs = b.emit(changed); });
             b.attempt([&] { add_backward(b, outputs); });
           }));
  }

  // Copies up to three consecutive statements from the program `donor`, and inserts them before a
  // random statement of the program being mutated. That statement uses their result if it can.
  void graft(Program donor) {
    const size_t index = choose([](const Statement&) { return true; });
    make_names_unique(donor);
    renumber(program_);
    renumber(donor, "donor_");
    const std::vector<Place> sources = places(donor);
    require(!sources.empty(), "a statement");
    const Place source = rng_.pick(sources);
    const Checker there = state_before(donor, source.statement());
    Block run = run_from(source);
    append(program_.declarations,
           filter(donor.declarations, [](const Statement& s) { return s.has(Trait::kInput); }));
    append(program_.functions, donor.functions);
    insert_before(index, [&](Builder& b) {
      for (const Name& name : free_names(run)) {
        if (donor.function(name) != nullptr) continue;
        const Tensor& original = there.tensor(name);
        const auto alike =
            b.pool([&](const Tensor& ours) { return ours.type() == original.type(); });
        if (!alike.empty() && rng_.chance(0.8)) {
          replace_uses(run, name, rng_.pick(alike));
        } else if (find_input(donor, name) == nullptr) {
          replace_uses(run, name, b.new_input({original.type()}).name);
        }
      }
      for (const Statement& statement : run) b.emit(statement);
    });
  }

 private:
  Device device() const { return selection_.device(); }
  double weight(const Feature& feature) const { return std::min(selection_.weight(feature), 1.0); }
  bool allows(const Feature& feature) const { return weight(feature) > 0; }
  Place at(size_t index) { return places(program_).at(index); }

  size_t choose(const std::function<bool(const Statement&)>& accept) {
    const auto weights = map_to_vector(places(program_), [&](const Place& place) {
      // Statements inside functions are chosen more often, because those are what gets compiled.
      return accept(place.statement()) ? (place.owner == nullptr ? 1.0 : 3.0) : 0.0;
    });
    require(std::ranges::any_of(weights, [](double each) { return each > 0; }), "a place");
    return rng_.weighted(weights);
  }

  // Copies one to three consecutive statements, starting at `place`.
  Block run_from(const Place& place) {
    const int64_t left = place.block->end() - place.position();
    return {place.position(), place.position() + rng_.between(1, std::min<int64_t>(3, left))};
  }

  Block cut_run(const Place& place) {
    Block run = run_from(place);
    place.block->erase(place.position(), place.position() + std::ssize(run));
    return run;
  }

  Checker state_before(const Program& program, const Statement& wanted) const {
    std::optional<Checker> state;
    Checker checker(program, device(), Strictness::kStrict);
    checker.observe([&](const Statement& statement, const Checker& now) {
      if (&statement == &wanted && !state) state = now;
    });
    checker.run_program();
    require(state.has_value(), "a statement that runs");
    state->observe({});
    return *std::move(state);
  }

  Block build(Checker state, const std::function<void(Builder&)>& fill) {
    Block block;
    Builder builder(program_, std::move(state), block, profile_, rng_);
    fill(builder);
    return block;
  }

  Block build_at(size_t index, const std::function<void(Builder&)>& fill) {
    return build(state_before(program_, at(index).statement()), fill);
  }

  // Inserts the statements that `fill` emits before the program's statement number `index`. Where
  // possible, that statement then takes their result in place of its first tensor operand.
  void insert_before(size_t index, const std::function<void(Builder&)>& fill) {
    Statement next = at(index).statement();
    Block block = build_at(index, [&](Builder& b) {
      const std::vector<Name> tensors = b.pool([](const Tensor&) { return true; });
      Name operand;
      for_each_use(std::as_const(next), [&](const Name& used) {
        if (operand.empty() && contains(tensors, used)) operand = used;
      });
      b.cursor() = operand;
      fill(b);
      if (operand.empty() || b.cursor().empty() || next.op->form == Form::kAction) return;
      Name replacement = b.cursor();
      if (b[replacement].shape != b[operand].shape) {
        replacement = b.apply("add", {Ref{operand}, b.apply("mean", {Ref{replacement}})}).name;
      }
      for_each_use(next, [&](Name& used) { used = used == operand ? replacement : used; });
    });
    block.push_back(std::move(next));
    replace(at(index), std::move(block));
  }

  Program& program_;
  const Selection& selection_;
  const Profile& profile_;
  Rng& rng_;
};

bool is_small(const Program& program, Device device) {
  const Checker checker = check(program, device, Strictness::kStrict);
  const auto fits = [](const Tensor& tensor) { return tensor.numel() <= kMostElementsAfterResize; };
  return op_count(program) <= kMostOps && std::ranges::all_of(checker.facts().tensors, fits);
}

// Whether the result types that `child` states for its opaque ops can be trusted. gradiff cannot
// compute such types, so each call must also occur, with equal operand types, in one of `sources`,
// the programs that `child` was made from.
bool has_known_opaque_types(const Program& child, std::initializer_list<const Program*> sources,
                            Device device) {
  const std::set<std::string> needed = opaque_call_types(child, device);
  if (needed.empty()) return true;
  std::set<std::string> known;
  for (const Program* source : sources) {
    if (passes(*source, device, Strictness::kLenient))
      known.merge(opaque_call_types(*source, device));
  }
  return std::ranges::includes(known, needed);
}

// Applies `change` to fresh copies of `parent`, and returns the first valid new program, or nothing
// after `kTries` tries. `donor` is the program that `change` copies statements from. Pass `parent`
// as the donor if there is no such program.
std::optional<Program> vary(const Program& parent, const Program& donor, const Selection& selection,
                            Rng& rng, const std::function<void(Mutation&)>& change) {
  const Profile profile = draw_profile(selection, rng);
  for (int i = 0; i < kTries; ++i) {
    Program child = parent;
    child.expectations.clear();
    make_names_unique(child);
    try {
      Mutation mutation(child, selection, profile, rng);
      change(mutation);
    } catch (const RuleError&) {
      continue;
    } catch (const ProgramError&) {
      continue;
    }
    if (child.main == parent.main && child.functions == parent.functions &&
        child.declarations == parent.declarations)
      continue;
    const bool keep_false = profile.has(kFalseAssumption);
    if (finish(child, selection.device(), keep_false, rng) && is_small(child, selection.device()) &&
        child != parent && selection.admits(child) &&
        has_known_opaque_types(child, {&parent, &donor}, selection.device()))
      return child;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Program> mutate(const Program& parent, const Selection& selection, Rng& rng) {
  using M = Mutation;
  static constexpr std::array kChanges{
      &M::insert,  &M::insert,    &M::insert,       &M::redraw,      &M::redraw,
      &M::remove,  &M::rewire,    &M::wrap,         &M::repeat,      &M::unwrap_scope,
      &M::outline, &M::recompile, &M::change_input, &M::change_size, &M::simplify_construct};
  return vary(parent, parent, selection, rng, [&](Mutation& mutation) {
    for (int count = rng.pick({1, 2}); count > 0; --count) {
      (mutation.*kChanges.at(rng.below(kChanges.size())))();
    }
  });
}

std::optional<Program> splice(const Program& parent, const Program& donor,
                              const Selection& selection, Rng& rng) {
  return vary(parent, donor, selection, rng, [&](Mutation& mutation) { mutation.graft(donor); });
}

}  // namespace gradiff
