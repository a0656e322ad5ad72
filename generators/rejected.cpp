#include "generators/rejected.h"

#include <algorithm>
#include <regex>

#include "generators/profile.h"
#include "generators/sampled_ops.h"
#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/constructs/values/opaque.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

Value as_opaque_argument(const Statement& statement, size_t index) {
  const Value& value = statement.args[index];
  if (statement.op->params[index].domain.kind != Kind::kDType || value.is_none()) return value;
  return Word{"torch." + std::string(torch_name(find_dtype(value.word()).value()))};
}

// Rewrites a statement as a call of the PyTorch function behind its op. The checker accepts any
// arguments in such a call. Throws RuleError if the op's Python is more than a plain call.
OpaqueCall as_opaque_call(const Statement& statement) {
  static const std::regex plain_call(R"(([\w.]+)(\((\{\w+\}(?:, \{\w+\})*)(\{\.\.\.\})?\))?)");
  const Op& op = *statement.op;
  const std::string python = op.speller ? "torch." + op.name : op.python;
  std::smatch parts;
  require(std::regex_match(python, parts, plain_call), "a plain call");
  OpaqueCall call{python.starts_with('.')
                      ? "torch.Tensor" + parts.str(1)
                      : replace_all(parts.str(1), "F.", "torch.nn.functional.")};
  std::vector<size_t> positional;
  for (const std::string& field : split(replace_all(parts.str(3), " ", ""), ',')) {
    if (!field.empty()) positional.push_back(op.index_of(field.substr(1, field.size() - 2)));
  }
  for (size_t i = 0; i < op.params.size(); ++i) {
    if (!op.params[i].default_value && !parts[3].matched) positional.push_back(i);
    if (op.params[i].default_value && !statement.has_default(i) && !contains(positional, i))
      call.keywords.emplace_back(op.params[i].name, as_opaque_argument(statement, i));
  }
  for (const size_t i : positional) call.arguments.push_back(as_opaque_argument(statement, i));
  return call;
}

// Declares indices like `input`, some of which are just below 0 or just past the end.
Ref out_of_range(Builder& b, Statement input) {
  // On a GPU a bad index is a device assertion, which the process does not survive.
  require(b.checker().device() == Device::kCpu && !b.profile().for_triton, "the CPU");
  const int64_t bound = input["high"].as<int64_t>();
  input["shift"] = b.rng().pick<int64_t>({bound, -bound, -2 * bound});
  input.results = {b.names().next("x")};
  return b.declare(std::move(input));
}

Value bad_tensor(Builder& b, const Ref& good) {
  Rng& rng = b.rng();
  const Statement* input = find_input(b.program(), good.name);
  if (input != nullptr && b[good.name].index_bound > 0 && rng.chance(0.6))
    return out_of_range(b, *input);
  TensorType type = b.type_of(good);
  const size_t change = type.rank() == 0 ? 0 : rng.weighted({5, 2, 1, 1});
  if (change == 0) type.dtype = rng.pick(kCommonDTypes.list());
  if (change == 1) type.shape[rng.below(type.shape.size())] += rng.pick({-1, 1});
  if (change == 2) type.shape[rng.below(type.shape.size())] = rng.pick({0, 1});
  if (change == 3) type.shape.resize(type.shape.size() + rng.pick({-1, 1}), 1);
  return b.new_input({.type = type, .differentiable = false});
}

Value bad_argument(Builder& b, Value good, Kind kind) {
  if (good.is<Ref>()) return bad_tensor(b, good.as<Ref>());
  // The number 300 overflows the 8-bit dtypes. It is kept from sizes, because eager accepts it as a
  // stride or a padding, and then fills gigabytes.
  const bool is_size = kind == Kind::kInteger || kind == Kind::kIntegers;
  if (good.is<int64_t>()) return b.rng().pick({0, -1, -7, 7, is_size ? 12 : 300});
  if (good.is<double>()) return b.rng().pick({-1.0, 0.0, 1.5, 1e39});
  require(good.is<Value::List>() && !good.items().empty(), "an argument that can be wrong");
  auto& items = good.as<Value::List>();
  Value& item = items[b.rng().below(items.size())];
  item = bad_argument(b, item, kind);
  return good;
}

void add_op_with_bad_argument(Builder& b) {
  std::vector<std::optional<TensorType>> results;
  const Block valid = b.detached(b.context(), [&] {
    b.emit_any([](const Op& op) { return !op.has(Trait::kInPlace) && !op.has(Trait::kRandom); });
    for (const Name& result : b.block().back().results) results.emplace_back(b[result].type());
  });
  for (size_t i = 0; i + 1 < valid.size(); ++i) b.emit(valid[i]);
  Statement spoiled = valid.back();
  // Tensors are the likeliest arguments to be wrong, so a second draw is made for any other.
  size_t index = b.rng().below(spoiled.args.size());
  if (!spoiled.args[index].is<Ref>()) index = b.rng().below(spoiled.args.size());
  spoiled.args[index] = bad_argument(b, spoiled.args[index], spoiled.op->params[index].domain.kind);
  OpaqueCall call = as_opaque_call(spoiled);
  call.results = results;
  call.returns_sequence = results.size() > 1;
  b.emit(make_opaque(call));
}

// Appends a write to a tensor that the call's backward may have saved, and then that backward.
void add_write_before_backward(Builder& b, const Statement& call) {
  const Ref output{call.results.at(0)};
  require(b[output.name].requires_grad(), "an output that requires grad");
  const Value written = b.rng().chance(0.5) ? output : b.rng().pick(call["arguments"].items());
  require(b.is_tensor(written), "a tensor");
  Statement no_grad = make("no_grad");
  no_grad.body = {make("mul_", {written, 2})};
  Statement loss = make("sum", {output});
  loss.results = {b.names().next("t")};
  // The strict checker refuses these statements, so they are appended without it.
  append(b.program().main, {no_grad, loss, make("backward", {Ref{loss.results[0]}})});
}

}  // namespace

std::optional<Program> generate_rejected(const Selection& selection, Rng& rng) {
  const bool writes = rng.chance(0.06);
  Profile profile = draw_profile(selection, rng);
  profile.features.clear();
  profile.moves.clear();
  profile.sizes = {2, 3, 4};
  profile.grad_share = writes ? 1 : 0;
  Program program;
  Builder b(program, Checker(program, selection.device(), Strictness::kStrict), program.main,
            profile, rng);
  const auto build = [&] {
    const Statement call = call_new_function(b, {make("compile")}, [&] {
      if (writes) return grow(b, 1);
      if (!b.attempt([&] { add_rejected_sample(b); })) add_op_with_bad_argument(b);
    });
    if (writes) add_write_before_backward(b, call);
  };
  if (!b.attempt(build, 5)) return std::nullopt;
  remove_unused(program);
  renumber(program);
  if (!passes(program, selection.device(), Strictness::kLenient)) return std::nullopt;
  return program;
}

}  // namespace gradiff
