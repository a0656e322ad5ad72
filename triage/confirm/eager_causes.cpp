#include "triage/confirm/eager_causes.h"

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "support/containers.h"
#include "triage/confirm/judge.h"
#include "triage/identify/known_causes.h"

namespace gradiff {
namespace {

// Collects the statements that replace one op, and gives each result a new name.
class Rewriter {
 public:
  explicit Rewriter(NameSource& names) : names_(names) {}

  Ref emit(Statement statement) {
    statement.results = {names_.next("t")};
    return {body.emplace_back(std::move(statement)).results[0]};
  }

  Block body;

 private:
  NameSource& names_;
};

// Makes the op's input contiguous. The `select` makes the op's incoming gradient contiguous too,
// since `select` writes its gradient into a new tensor.
Ref with_contiguous_layouts(Statement op, Rewriter& r) {
  op["x"] = r.emit(make("contiguous", {op["x"]}));
  const Ref result = r.emit(std::move(op));
  return r.emit(make("select", {r.emit(make("unsqueeze", {result, 0})), 0, 0}));
}

// Rewrites an attention op so that PyTorch uses its plain math implementation. The CPU's fused
// kernel refuses a `value` tensor that is wider than `key`, so a column is added to `value` and
// dropped from the result.
Ref with_math_attention(Statement op, Rewriter& r) {
  op["value"] = r.emit(make("pad", {op["value"], Value::List{0, 1}}));
  const Ref wider = r.emit(std::move(op));
  return r.emit(make("pad", {wider, Value::List{0, -1}}));
}

// Rewrites a pointwise op so that PyTorch computes every element in its SIMD loop. The scalar loop
// handles strided operands and the elements left over at the end, so each element is padded to a
// contiguous row that fills whole SIMD iterations.
Ref with_vector_loop(Statement op, Rewriter& r) {
  constexpr int kLongestStep = 64;
  const Ref column = r.emit(make("unsqueeze", {op["x"], -1}));
  const Ref rows = r.emit(make("pad", {column, Value::List{0, kLongestStep - 1}}));
  op["x"] = r.emit(make("contiguous", {rows}));
  const Ref first = r.emit(make("select", {r.emit(std::move(op)), -1, 0}));
  return r.emit(make("contiguous", {first}));
}

using Ops = std::vector<const Op*>;

Ops tensor_ops(std::initializer_list<std::string_view> names) {
  return map_to_vector(names, [](std::string_view name) { return &op_named(name); });
}

Ops scopes_with_weight_cache() {
  return filter(all_ops(),
                [](const Op* op) { return op->find_param("cache_enabled").has_value(); });
}

bool uses_any(const Program& program, const Ops& ops) {
  bool found = false;
  for_each_statement(program, [&](const Statement& each) { found |= contains(ops, each.op); });
  return found;
}

// Replaces each use of one of `ops` with the statements that `kRewrite` emits. They go into a new
// function, so that their intermediate tensors are not added to the results that are compared.
template <Ref (*kRewrite)(Statement op, Rewriter&)>
void rewrite_ops(Program& program, const Ops& ops) {
  NameSource names(program);
  std::vector<Function> added;
  for_each_statement(program, [&](Statement& statement) {
    if (!contains(ops, statement.op)) return;
    Function& function = added.emplace_back(Function{.name = names.next("f")});
    Rewriter rewriter(names);
    function.returns = {kRewrite(statement, rewriter).name};
    function.body = std::move(rewriter.body);
    Statement call = close_over(program, function, {}, names);
    call.results = statement.results;
    statement = std::move(call);
  });
  program.functions.insert(program.functions.begin(), added.begin(), added.end());
}

void turn_weight_cache_off(Program& program, const Ops& ops) {
  for_each_statement(program, [&](Statement& statement) {
    if (contains(ops, statement.op)) statement["cache_enabled"] = false;
  });
}

struct EagerCause {
  std::string_view name;
  Ops ops;
  // `avoid` rewrites the uses of `ops` in a program so that eager PyTorch computes the same values
  // without taking its faulty code path.
  void (*avoid)(Program&, const Ops&);
};

const std::vector<EagerCause>& eager_causes() {
  static const std::vector<EagerCause> all{
      {kEagerBatchNormCause, tensor_ops({"batch_norm", "instance_norm"}),
       rewrite_ops<with_contiguous_layouts>},
      {kEagerAttentionCause, tensor_ops({"scaled_dot_product_attention"}),
       rewrite_ops<with_math_attention>},
      {kEagerNanGradientCause, tensor_ops({"elu", "hardtanh", "relu6"}),
       rewrite_ops<with_vector_loop>},
      {kEagerAutocastCacheCause, scopes_with_weight_cache(), turn_weight_cache_off}};
  return all;
}

Program avoiding(Program program, std::span<const EagerCause> causes) {
  for (const EagerCause& cause : causes) cause.avoid(program, cause.ops);
  return program;
}

}  // namespace

std::optional<std::string_view> eager_inconsistency(Engine& engine, const Program& program,
                                                    const Judgement& judgement,
                                                    const Target& target) {
  const DivergenceKind kind = judgement.divergence.value().kind;
  if (kind == DivergenceKind::kCrash || kind == DivergenceKind::kHang) return std::nullopt;
  // Eager's kernels also differ on extreme inputs, so a change of kernel could excuse a compiler's
  // bug. Turning the weight cache off changes no kernel.
  const std::vector<EagerCause> suspects = filter(eager_causes(), [&](const EagerCause& cause) {
    return (target.is_native() || cause.name == kEagerAutocastCacheCause) &&
           uses_any(program, cause.ops);
  });
  if (suspects.empty()) return std::nullopt;
  Program original = program;
  make_names_unique(original);
  // One program may hit several of eager PyTorch's known bugs, so the version that must agree with
  // the other side is rewritten to avoid all of them at once.
  const Program all_rewritten = avoiding(original, suspects);
  if (!passes(all_rewritten, target.device, Strictness::kLenient)) return std::nullopt;

  engine.discard_compiled_code();
  const std::unique_ptr<Trial> trial = engine.prepare(original, target);
  const Observations first = trial->run(Side::kEager);
  const Observations compiled = trial->run(Side::kCompiled);
  const auto contradicts_first = [&](const EagerCause& cause) {
    Observations second =
        engine.prepare(avoiding(original, {&cause, 1}), target)->run(Side::kEager);
    // This eager run is about to be judged in the place of a compiled run. It needs that run's
    // count of compiled calls, or the oracle would answer `not_compiled`.
    second.calls = compiled.calls;
    return !second.failure() && judge(*trial, first, second).diverges();
  };
  const auto cause = std::ranges::find_if(suspects, contradicts_first);
  if (cause == suspects.end()) return std::nullopt;
  const std::unique_ptr<Trial> other = engine.prepare(all_rewritten, target);
  if (!judge(*other, other->run(Side::kEager), compiled).agrees()) return std::nullopt;
  return cause->name;
}

}  // namespace gradiff
