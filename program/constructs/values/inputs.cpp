// `tensor` and `literal`, which declare a program's input tensors. program/python/distributions.h
// defines the values.
#include <fmt/core.h>

#include <algorithm>

#include "program/check/checker.h"
#include "program/language/table.h"
#include "program/python/distributions.h"
#include "program/python/input_spelling.h"
#include "program/python/writer.h"
#include "support/containers.h"

namespace gradiff {
namespace {

void lift_tensor(PythonWriter& out, const Statement& input) {
  for (const std::string& helper : helpers_for_tensor(input)) out.add_helper(helper);
  out.assign(input, out.spell(input).text());
}

Tensor declare_input(Checker& checker, const Args& args) {
  Tensor tensor = checker.fresh({args.dtype_or("dtype", DType::kF32), args.integers("shape")});
  const std::string& layout = args.word("layout");
  const int rank = tensor.rank();
  require(layout != "transposed" || rank >= 2, "2 or more dims for the transposed layout");
  require(layout != "channels_last" || rank == 4 || rank == 5, "4 or 5 dims for channels_last");
  require(layout == "contiguous" || rank >= 1, "1 or more dims for this layout");
  tensor.contiguous = layout == "contiguous";
  tensor.overlapping = layout == "expanded";
  if (args.flag("requires_grad")) {
    require(is_differentiable(tensor.dtype), "a floating or complex dtype for requires_grad");
    tensor.node = checker.facts().graph.add({});
  }
  return tensor;
}

void bind(Checker& checker, const Statement& statement, Tensor tensor) {
  require(statement.results.size() == 1, "one name before '='");
  checker.define_results(statement, {checker.add(std::move(tensor))});
}

void declare_tensor(Checker& checker, const Statement& statement, const Args& args) {
  Tensor tensor = declare_input(checker, args);
  const std::string& values = args.word("values");
  const int64_t high = args.integer("high");
  require(args.integer("seed") >= 0, "a seed that is not negative");
  require(high > 0, "high to be positive");
  const bool plain = args.number("scale") == 1 && args.number("shift") == 0;
  if (values == "permutation") {
    require(!is_complex(tensor.dtype), "a real dtype for a permutation");
    const int dim = wrap_dim(args.integer("dim"), tensor.rank());
    require(tensor.rank() > 0 && tensor.size(dim) <= high, "at most `high` elements along dim");
    checker.fresh({tensor.dtype, with_size(tensor.shape, dim, high)});
    if (!tensor.overlapping) tensor.distinct_along = dim;
  }
  if (plain && (values == "permutation" || values == "integers")) tensor.index_bound = high;
  tensor.tie_free = plain && (values == "normal" || values == "uniform") &&
                    kWideFloats.has(tensor.dtype) && !tensor.overlapping;
  bind(checker, statement, std::move(tensor));
}

// Records the bound of a literal whose values could be indices.
void note_indices(Tensor& tensor, const Value::List& values) {
  const auto is_index = [](const Value& value) {
    return value.is<int64_t>() && value.number() >= 0 && value.number() <= limits::kTensorElements;
  };
  if (!kIntegers.has(tensor.dtype) || !std::ranges::all_of(values, is_index)) return;
  for (const Value& value : values)
    tensor.index_bound = std::max(tensor.index_bound, value.as<int64_t>() + 1);
}

void declare_literal(Checker& checker, const Statement& statement, const Args& args) {
  Tensor tensor = declare_input(checker, args);
  const auto count = std::ssize(args["values"].value.items());
  const int64_t wanted = tensor.numel() * (is_complex(tensor.dtype) ? 2 : 1);
  require(count == wanted, fmt::format("{} values, not {}", wanted, count));
  note_indices(tensor, args["values"].value.items());
  bind(checker, statement, std::move(tensor));
}

Op& as_input(Op& op) {
  return op.choice("layout", {"contiguous", "transposed", "channels_last", "strided", "expanded"})
      .flag("requires_grad")
      .flag("parameter")
      .with(Trait::kInput)
      .not_in_signatures();
}

}  // namespace

void declare_inputs(Table& t) {
  t.group("input", Form::kDeclaration);
  const auto names = map_to_vector(distributions(), [](const Distribution& d) { return d.name; });
  as_input(t.add("tensor")
               .arg("dtype", dtypes(kAllDTypes))
               .arg("shape", {Kind::kIntegers})
               .arg("values", one_of(names))
               .option("seed", 0, {Kind::kInteger})
               .option("scale", 1, {Kind::kNumber})
               .option("shift", 0, {Kind::kNumber})
               .option("high", 2, {Kind::kInteger})
               .option("dim", -1, {Kind::kInteger}))
      .with(Trait::kSeeded)
      .does(declare_tensor)
      .spelled(spell_tensor)
      .lifted(lift_tensor);
  as_input(t.add("literal")
               .arg("dtype", dtypes(kAllDTypes))
               .arg("shape", {Kind::kIntegers})
               .arg("values", {Kind::kNumbers}))
      .does(declare_literal)
      .spelled(spell_literal);
}

}  // namespace gradiff
