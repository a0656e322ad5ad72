// The `try` scope and `raise()`, which show what an error leaves behind in PyTorch's global state.
#include "program/build/functions.h"

#include <span>
#include "program/build/moves.h"
#include "program/constructs/scopes/autocast.h"
#include "program/language/table.h"
#include "program/python/writer.h"

namespace gradiff {
namespace {

constexpr Feature kCaughtError{
    .name = "caught_error",
    .share = 0.04,
    .description = "an error that is raised inside scopes and caught outside",
    .companion = &kAutocast,
    .is_costly = true,
    .needs_dynamo = true};

void lift_try(PythonWriter& out, const Statement& scope) {
  out.suite("try:", [&] { out.write(scope.body); });
  out.suite("except (RuntimeError, IndexError):", [] {});
}

// Emits any op that takes indices, and moves those indices out of range. The error then shows only
// when the compiled code runs, and not while it is traced.
void add_op_with_bad_index(Builder& b) {
  constexpr int kFarOutside = 99999;
  const size_t old_inputs = b.program().declarations.size();
  b.emit_any([](const Op& op) { return op.group == "indexing"; });
  bool has_index = false;
  for (Statement& input : std::span(b.program().declarations).subspan(old_inputs)) {
    if (input["dtype"] != Value(DType::kI64) || b[input.results[0]].index_bound == 0) continue;
    input["shift"] = kFarOutside;
    has_index = true;
  }
  require(has_index, "an op that takes indices");
}

void add_error(Builder& b) {
  // Programs for a GPU use `raise()` and never an out-of-range index, which on a GPU is a device
  // assertion that the process cannot survive. Programs for Triton's interpreter count as for a
  // GPU, because their findings must be confirmed on one.
  const bool is_for_gpu = b.checker().device() == Device::kCuda || b.profile().for_triton;
  if (is_for_gpu || b.rng().chance(0.3) || !b.attempt([&] { add_op_with_bad_index(b); }, 3))
    b.emit(make("raise"));
}

void add_caught_error(Builder& b) {
  // The body of the `try` is built with `detached`, so that the builder forgets the names that it
  // defines. Statements after a `try` must not use those names.
  Statement scope = make("try");
  Context context = b.context();
  context.catches_errors = true;
  scope.body = b.detached(context, [&] {
    call_new_function(b, {make("compile")}, [&] {
      within_moves(b, Slot::kAroundCall, 0.25, [&] {
        b.emit_any(
            [](const Op& op) { return !op.has(Trait::kInPlace) && !op.has(Trait::kRandom); });
        add_error(b);
      });
    });
  });
  b.emit(std::move(scope));
}

}  // namespace

void declare_errors(Table& t) {
  t.group("scope", Form::kScope);
  t.add("try")
      .with(Trait::kCatchesErrors)
      .enters([](Context& c, const Args&, const Checker&) { c.catches_errors = true; })
      .lifted(lift_try);

  t.group("action", Form::kAction);
  t.add("raise", "raise RuntimeError(\"raised by the program\")")
      .does([](Checker& checker, const Statement&, const Args&) {
        const Context& context = checker.context();
        checker.avoid(!context.catches_errors || context.fullgraph, "an error that escapes");
      });
  t.generate(Slot::kSetUp, kCaughtError, 1, add_caught_error);
}

}  // namespace gradiff
