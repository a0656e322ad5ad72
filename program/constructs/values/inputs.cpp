// `tensor` and `literal`, which declare a program's input tensors. program/python/distributions.h
// defines the values.
#include <fmt/core.h>

#include "program/check/checker.h"
#include "program/language/table.h"
#include "program/python/distributions.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

DType dtype_of(const Spelling& s) { return find_dtype(s.value("dtype").word()).value(); }

// Fills in a template for the input's real values. A complex input has two for each element, in a
// further dim.
std::string fill_for_parts(const Spelling& s, const std::string& pattern) {
  if (!is_complex(dtype_of(s))) return s.fill(pattern);
  Value::List shape = s.value("shape").items();
  shape.emplace_back(2);
  return s.fill(replace_all(pattern, "{shape}", to_string(shape)));
}

std::string layout_suffix(const Spelling& s) {
  const std::string& layout = s.value("layout").word();
  if (layout == "transposed") return ".mT.contiguous().mT";
  if (layout == "strided") return ".repeat_interleave(2, -1)[..., ::2]";
  if (layout == "expanded") return s.fill("[:1].expand({shape})");
  if (layout == "contiguous") return "";
  return fmt::format(".contiguous(memory_format=torch.channels_last{})",
                     s.value("shape").items().size() == 5 ? "_3d" : "");
}

// `values` is a Python expression for a float64 tensor on the CPU. Returns it with the calls that
// give the tensor its declared dtype, device, layout, `requires_grad` and `nn.Parameter` wrapping.
std::string finish(const Spelling& s, std::string values, bool fits_float32) {
  const DType dtype = dtype_of(s);
  if (is_complex(dtype)) values = "torch.view_as_complex(" + values + ")";
  // Values for narrower floats are rounded to float32 first, because PyTorch's releases differ in
  // how they round float64 directly to those dtypes.
  if ((is_half(dtype) || is_float8(dtype)) && !fits_float32) values += ".float()";
  const bool stays = s.target().device == Device::kCpu && !s.target().picks_device;
  values += s.fill(stays ? ".to({dtype})" : ".to({device}, {dtype})");
  values += layout_suffix(s);
  if (!s.flag("parameter")) return s.flag("requires_grad") ? values + ".requires_grad_()" : values;
  return fmt::format("torch.nn.Parameter({}{})", values,
                     s.flag("requires_grad") ? "" : ", requires_grad=False");
}

std::string spell_tensor(const Spelling& s) {
  std::string values = fill_for_parts(s, distribution_named(s.value("values").word()).call);
  const bool scaled = s.value("scale").number() != 1;
  const bool shifted = s.value("shift").number() != 0;
  if (scaled) values += s.fill(".mul({scale})");
  if (shifted) values += s.fill(".add({shift})");
  return finish(s, std::move(values), !scaled && !shifted);
}

void lift_tensor(PythonWriter& out, const Statement& input) {
  const Distribution& distribution = distribution_named(input["values"].word());
  if (!distribution.call.starts_with("torch.")) out.add_helper(std::string(rand_helper()));
  if (!distribution.helper.empty()) out.add_helper(distribution.helper);
  out.assign(input, out.spell(input).text());
}

std::string spell_literal(const Spelling& s) {
  // A literal's values are normally written as a float64 tensor and then converted. An int64
  // literal is written directly, because float64 cannot hold every int64.
  const bool exact = s.value("dtype") == Value(DType::kI64);
  return finish(
      s,
      fill_for_parts(s, exact ? "torch.tensor({values}).view({shape})"
                              : "torch.tensor({values}, dtype=torch.float64).view({shape})"),
      false);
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

void declare_literal(Checker& checker, const Statement& statement, const Args& args) {
  Tensor tensor = declare_input(checker, args);
  const auto count = std::ssize(args["values"].value.items());
  const int64_t wanted = tensor.numel() * (is_complex(tensor.dtype) ? 2 : 1);
  require(count == wanted, fmt::format("{} values, not {}", wanted, count));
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
