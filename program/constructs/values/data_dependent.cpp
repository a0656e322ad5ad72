// Numbers and sizes that depend on a tensor's values. `n = item(x)` reads a Python number, and
// `y = with_rows(f, x, selector, by)` calls `f` on as many rows of `x` as `selector` chooses.
#include <fmt/core.h>

#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/table.h"
#include "program/python/writer.h"

namespace gradiff {
namespace {

constexpr Feature kDataDependent{
    .name = "data_dependent",
    .share = 0.05,
    .description = "item(), and shapes that depend on a tensor's values",
    .is_costly = true};

// Without these settings Dynamo breaks the graph at such a number or shape.
void capture_if_asked(PythonWriter& out, const Statement& statement) {
  if (!statement.flag("captured")) return;
  out.add_setting("torch._dynamo.config.capture_scalar_outputs = True");
  out.add_setting("torch._dynamo.config.capture_dynamic_output_shape_ops = True");
}

void run_item(Checker& checker, const Statement& item, const Args& args) {
  require(kNumbers.has(args.x().dtype) && args.x().numel() == 1, "a tensor of one real number");
  checker.avoid(checker.context().in_callback, "item() in a callback");
  // The float64 runs follow a float through Python, but not an integer that rounding has changed.
  checker.avoid(!is_float(args.x().dtype) && args.x().index_bound == 0, "a computed integer");
  // The number is unknown, so only its type matters here. The integer is past the limit on sizes,
  // so that no shape can be computed from it.
  checker.define_results(item,
                         {is_float(args.x().dtype) ? Value(0.5) : Value(limits::kAttribute + 1)});
}

void lift_item(PythonWriter& out, const Statement& item) {
  capture_if_asked(out, item);
  out.assign(item, out.spell(item).fill("{x}.item()"));
}

Tensor with_row_count(Tensor tensor, int64_t rows) {
  tensor.shape[0] = rows;
  tensor.leaf = !tensor.requires_grad();
  tensor.contiguous = tensor.tie_free = false;
  return tensor;
}

void run_with_rows(Checker& checker, const Statement& statement, const Args& args) {
  const Tensor &x = args.tensor("x"), &selector = args.tensor("selector");
  const std::string& by = args.word("by");
  require(x.rank() > 0, "an x with rows");
  const bool is_mask = by == "mask" || by == "nonzero";
  require_dtype(args, "selector", {is_mask ? DType::kBool : DType::kI64});
  require_shape(args, "selector", by == "count" ? Shape{} : Shape{x.size(0)});
  checker.avoid(!is_mask && (selector.index_bound == 0 || selector.index_bound > x.size(0) + 1),
                "a count that may be out of range");
  checker.avoid(checker.context().in_callback || x.inference, "a data-dependent shape here");
  // The function is checked for several counts, and must give one type for all. Since any count may
  // occur, a generated function must also work for the special cases 0 and 1.
  const auto run_for = [&](int64_t rows) {
    Tensor part = with_row_count(x, rows);
    if (!checker.context().records_grad()) part.node.reset();
    return invoke_for_one(checker, statement["function"], {part}, pure_context(checker));
  };
  const Tensor result = run_for(7);
  for (const int64_t rows : checker.is_strict() ? Shape{11, 1, 0} : Shape{11}) {
    require(run_for(rows).type() == result.type(),
            "a result whose shape does not depend on the rows");
  }
  define_read_only(checker, statement, {result});
}

void lift_with_rows(PythonWriter& out, const Statement& statement) {
  capture_if_asked(out, statement);
  const Spelling s = out.spell(statement);
  const std::string& by = statement["by"].word();
  std::string rows = "{x}[{selector}]";
  if (by == "nonzero") rows = "{x}.index_select(0, {selector}.nonzero().squeeze(1))";
  if (by == "repeats") rows = "{x}.repeat_interleave({selector}, dim=0)";
  if (by == "count") {
    out.line(
        s.fill("_count = {selector}.item()\ntorch._check(_count >= 0)\n"
               "torch._check(_count <= {x}.size(0))"));
    rows = "{x}.narrow(0, 0, _count)";
  }
  out.assign(statement, s.fill("{function}(" + rows + ")"));
}

void add_item(Builder& b) {
  const Value x = b.pick({kFloats});
  const Ref scalar = b.rng().chance(0.4)
                         ? b.new_input({.type = {DType::kI64, {}}, .index_bound = 5})
                         : b.apply(b.rng().pick({"mean", "max"}), {b.apply("detach", {x})});
  const Ref number{b.emit(make("item", {scalar, b.rng().chance(0.75)})).at(0)};
  b.apply(b.rng().pick({"mul", "mul", "add", "sub"}), {x, number});
}

void add_with_rows(Builder& b) {
  const Value x = b.pick({kFloats, {1}});
  const int64_t rows = b.type_of(x).size(0);
  const std::string by = b.rng().pick({"mask", "nonzero", "count", "repeats"});
  Request request{.type = {DType::kBool, {rows}}, .exclusive = true};
  if (by == "count") request = {.type = {DType::kI64, {}}, .index_bound = rows + 1};
  if (by == "repeats")
    request = {.type = {DType::kI64, {rows}}, .index_bound = std::min<int64_t>(3, rows + 1)};
  const Ref selector = b.new_input(request);
  const auto fill = [&](const std::vector<Name>&) {
    for (int ops = b.rng().pick({1, 2, 3}); ops > 0; --ops) {
      b.emit_any(
          [](const Op& op) {
            return op.first && op.has(Trait::kTakesEmpty) && !op.has(Trait::kInPlace);
          },
          {Ref{b.cursor()}});
    }
    return std::vector{
        b.apply("sum", {Ref{b.cursor()}, b.rng().chance(0.7) ? Value(0) : kNone}).name};
  };
  const auto add = [&] {
    const Ref function =
        define_function_of(b, {with_row_count(b[x.name()], 7)}, pure_context(b.checker()), fill);
    b.emit(make("with_rows", {function, x, selector, Word{by}, b.rng().chance(0.85)}));
  };
  require(b.attempt(add, 6), "a function that suits any number of rows");
}

}  // namespace

void declare_data_dependent(Table& t) {
  t.group("action", Form::kAction);
  t.add("item")
      .arg("x", {Kind::kTensor})
      .flag("captured")
      .does(run_item)
      .has_one_result()
      .lifted(lift_item);
  t.add("with_rows")
      .arg("function", {Kind::kName})
      .arg("x", {Kind::kTensor})
      .arg("selector", {Kind::kTensor})
      .arg("by", one_of({"mask", "nonzero", "count", "repeats"}))
      .flag("captured")
      .does(run_with_rows)
      .has_one_result()
      .lifted(lift_with_rows)
      .simplified(
          [](const Statement& s) { return std::vector{as_plain_call(s, s["function"], s["x"])}; });
  t.generate(Slot::kInsteadOfOp, kDataDependent, 0.15, add_item);
  t.generate(Slot::kInsteadOfOp, kDataDependent, 0.2, add_with_rows);
}

}  // namespace gradiff
