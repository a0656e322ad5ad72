#include "generators/mutate.h"

#include <algorithm>
#include <array>

#include "generators/generate.h"
#include "generators/moves.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr int kTries = 12;
// Compile time grows with size, while small programs show the same bugs.
constexpr int kMostOps = 40;
// A changed size reaches every tensor that has it, and a huge one takes minutes to judge.
constexpr int64_t kMostElementsAfterResize = 1 << 16;

// One change to a program. Each method throws RuleError or ProgramError where it does not fit.
class Mutation {
 public:
  Mutation(Program& program, const Profile& profile, Rng& rng)
      : program_(program), profile_(profile), rng_(rng) {}

  // `b = f(a)` becomes `t = g(a)` and `b = f(t)`.
  void insert() {
    insert_before(choose([](const Statement&) { return true; }),
                  [&](Builder& b) { grow(b, static_cast<int>(rng_.between(1, 3))); });
  }

  // `b = f(a, 1)` becomes `b = f(a, 2)` or `b = g(a)`.
  void redraw() {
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

  // `b = f(a)` goes, and what used `b` uses `a`.
  void remove() {
    const Place place =
        at(choose([](const Statement& s) { return !s.is("call") && s.body.empty(); }));
    const Statement old = place.statement();
    replace(place, {});
    if (old.results.size() == 1 && !old.args.empty() && old.args[0].is<Ref>()) {
      replace_uses(program_, old.results[0], old.args[0].name());
    }
  }

  // `c = f(a)` becomes `c = f(b)`.
  void rewire() {
    const size_t index =
        choose([](const Statement& s) { return s.op->form == Form::kTensorOp || s.is("call"); });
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

  // `a; b` becomes `autocast(bf16) { a; b }`, or goes into another kind of scope.
  void wrap() {
    const size_t index = choose([](const Statement&) { return true; });
    Statement scope;
    build_at(index, [&](Builder& b) {
      const bool autocast = allows(Feature::kAutocast) && rng_.chance(0.75);
      require(autocast || allows(Feature::kGradMode), "a kind of scope");
      scope = autocast ? draw_autocast(b) : draw_grad_mode(b);
    });
    const Place place = at(index);
    scope.body = cut_run(place);
    place.block->insert(place.position(), std::move(scope));
  }

  // `scope { a }` becomes `a`.
  void unwrap_scope() {
    unwrap(at(choose([](const Statement& s) { return s.op->form == Form::kScope; })));
  }

  // `a; b` becomes a call of a new compiled or checkpointed function with that body.
  void outline() {
    const bool checkpoint = allows(Feature::kCheckpoint) && rng_.chance(0.4);
    require(checkpoint || allows(Feature::kNestedCall), "a kind of function");
    NameSource names(program_);
    const Place place = at(choose([](const Statement& s) { return !s.results.empty(); }));
    Function function{.name = names.next("f"),
                      .wrappers = {make(checkpoint ? "checkpoint" : "compile")}};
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

  // `compile` becomes `compile(dynamic)`, or gets other options.
  void recompile() {
    require(!program_.functions.empty() && allows(Feature::kCompileOptions), "a function");
    const size_t function = rng_.below(program_.functions.size());
    require(program_.functions[function].wrapper("compile") != nullptr, "a compiled function");
    build_at(0, [&](Builder& b) {
      *program_.functions[function].wrapper("compile") = b.draw(op_named("compile"));
    });
  }

  // An input gets another dtype, layout, kind of values or `requires_grad`.
  void change_input() {
    require(!program_.declarations.empty(), "an input");
    Statement& input = program_.declarations[rng_.below(program_.declarations.size())];
    require(input.is("tensor") && input["values"] == "normal", "a plain input");
    const size_t change = rng_.weighted({weight(Feature::kMixedDtypes), weight(Feature::kLayout),
                                         weight(Feature::kEdgeValues), 0.5});
    if (change == 0) input["dtype"] = rng_.pick(kFloats.list());
    if (change == 1)
      input["layout"] =
          Word{rng_.pick(input.op->params[input.op->index_of("layout")].domain.words)};
    if (change == 2) draw_edge_values(input, rng_);
    if (change == 3) input["requires_grad"] = !input.flag("requires_grad");
  }

  // Every dim of one size gets another.
  void change_size() {
    require(!program_.declarations.empty(), "an input");
    const Statement& input = rng_.pick(program_.declarations);
    require(input.is("tensor") && !input["shape"].items().empty(), "an input with dims");
    const int64_t from = rng_.pick(input["shape"].items()).as<int64_t>();
    resize(program_, from, std::min(rng_.pick(profile_.sizes), 4 * from));
  }

  // The program ends with one more call of a compiled function, after a change.
  void repeat() {
    require(allows(Feature::kRepeatCall), "repeated calls");
    const Place place = at(choose([](const Statement& s) { return s.is("call"); }));
    require(place.owner == nullptr, "a call in main");
    const Statement call = place.statement();
    append(program_.main, build(check(program_, device(), Strictness::kStrict), [&](Builder& b) {
             const Statement changed = change_call(b, call);
             std::vector<Name> outputs;
             in_some_scopes(b, [&] { outputs = b.emit(changed); });
             b.attempt([&] { add_backward(b, outputs); });
           }));
  }

  // A run of the donor's statements comes before one of ours, which then uses its result.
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
           filter(donor.declarations, [](const Statement& s) { return !s.is("config"); }));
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
  Device device() const { return profile_.selection->device(); }
  double weight(Feature feature) const {
    return std::min(profile_.selection->weight(feature), 1.0);
  }
  bool allows(Feature feature) const { return weight(feature) > 0; }
  Place at(size_t index) { return places(program_).at(index); }

  size_t choose(const std::function<bool(const Statement&)>& accept) {
    const auto weights = map_to_vector(places(program_), [&](const Place& place) {
      // What is compiled is what matters.
      return accept(place.statement()) ? (place.owner == nullptr ? 1.0 : 3.0) : 0.0;
    });
    require(std::ranges::any_of(weights, [](double each) { return each > 0; }), "a place");
    return rng_.weighted(weights);
  }

  // One to three statements.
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

  // Inserts what `fill` emits, and makes the statement at `index` depend on it if it can.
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
  const Profile& profile_;
  Rng& rng_;
};

bool is_small(const Program& program, Device device) {
  const Checker checker = check(program, device, Strictness::kStrict);
  const auto fits = [](const Tensor& tensor) { return tensor.numel() <= kMostElementsAfterResize; };
  return op_count(program) <= kMostOps && std::ranges::all_of(checker.facts().tensors, fits);
}

std::optional<Program> vary(const Program& parent, const Selection& selection, Rng& rng,
                            const std::function<void(Mutation&)>& change) {
  const Profile profile(selection, rng);
  for (int i = 0; i < kTries; ++i) {
    Program child = parent;
    child.expectations.clear();
    make_names_unique(child);
    try {
      Mutation mutation(child, profile, rng);
      change(mutation);
    } catch (const RuleError&) {
      continue;
    } catch (const ProgramError&) {
      continue;
    }
    if (child.main == parent.main && child.functions == parent.functions &&
        child.declarations == parent.declarations)
      continue;
    const bool keep_false = profile.has(Feature::kFalseAssumption);
    if (finish(child, selection.device(), keep_false, rng) && is_small(child, selection.device()) &&
        child != parent)
      return child;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Program> mutate(const Program& parent, const Selection& selection, Rng& rng) {
  using M = Mutation;
  static constexpr std::array kChanges{
      &M::insert,  &M::insert,    &M::insert,       &M::redraw,     &M::redraw,
      &M::remove,  &M::rewire,    &M::wrap,         &M::repeat,     &M::unwrap_scope,
      &M::outline, &M::recompile, &M::change_input, &M::change_size};
  return vary(parent, selection, rng, [&](Mutation& mutation) {
    for (int count = rng.pick({1, 2}); count > 0; --count) {
      (mutation.*kChanges.at(rng.below(kChanges.size())))();
    }
  });
}

std::optional<Program> splice(const Program& parent, const Program& donor,
                              const Selection& selection, Rng& rng) {
  return vary(parent, selection, rng, [&](Mutation& mutation) { mutation.graft(donor); });
}

}  // namespace gradiff
