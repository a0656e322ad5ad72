#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "oracles/structure.h"
#include "programs.h"
#include "runtime/torch/real_torch.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

Array value_of_x(const std::string& statements) {
  TorchEngine engine(real_torch());
  const Observations eager = engine.prepare(program_of(statements), {})->run(Side::kEager);
  EXPECT_FALSE(eager.failure()) << describe(*eager.failure());
  return *find_tensor(eager.steps.at(0), "x")->array;
}

TEST(TorchEngine, DrawsInputsFromTheMersenneTwister) {
  const Array x = value_of_x("x = tensor(f32, [40], unit, seed=5)");
  std::mt19937 twister(5);
  for (size_t i = 0; i < x.size(); ++i)
    EXPECT_EQ(x[i], static_cast<double>(twister() & 0xffffffU) * 0x1p-24);
}

// Stored programs name a distribution and a seed, so the values drawn must never change.
TEST(TorchEngine, KeepsEachDistributionsMeaning) {
  const std::vector<std::pair<std::string, std::vector<double>>> frozen{
      {"normal", {0.698704481, -0.58488977, -0.245410532, 0.627043068}},
      {"uniform", {0.5152632, -0.441378236, -0.193861485, 0.469368935}},
      {"integers", {6, 2, 3, 6}},
      {"permutation", {4, 1, 6, 2}},
      {"edges", {3, -1, 0.5, 2.5}},
      {"wide", {7.86229248e-06, -3.53102589, -0.00151454285, 1.87747574}},
      {"nonfinite", {INFINITY, -0.882756472, -0.387722969, 0.938737869}},
  };
  for (const auto& [name, values] : frozen) {
    const Array expected = Array::from({DType::kF32, {4}}, values);
    EXPECT_EQ(value_of_x("x = tensor(f32, [4], " + name + ", seed=1, high=9)").bytes,
              expected.bytes)
        << name;
  }
}

TEST(TorchEngine, RunsNamesThatPythonReserves) {
  const Array x = value_of_x(R"(
lambda = literal(f32, [1], [2], parameter)
torch = literal(f32, [1], [3])
def run(self) module {
  F = mul(self, lambda)
  return F
}
__class__ = run(torch)
backward_ = add(__class__, torch)
x = relu(backward_))");
  EXPECT_EQ(x[0], 9);
}

TEST(TorchEngine, CompilesOnceForManyInputSets) {
  TorchEngine engine(real_torch());
  Program program = parse(kFloat32Region);
  EXPECT_EQ(engine.prepare(program, {})->run(Side::kCompiled).graphs_built, 1);
  program.declarations[0]["values"] = "edges";
  const Observations again = engine.prepare(program, {})->run(Side::kCompiled);
  EXPECT_EQ(again.graphs_built, 0);
  EXPECT_EQ(again.calls_without_graph, 0);
  engine.discard_compiled_code();
  EXPECT_EQ(engine.prepare(program, {})->run(Side::kCompiled).graphs_built, 1);
}

TEST(PassesOnlyBackend, RunsInductorsPassesWithoutACompiler) {
  const Program program = program_of(R"(
x = tensor(f32, [4, 8], normal, seed=1, requires_grad)
def f(a) compile {
  b = linear(a, a)
  c = softmax(b, 0)
  return c
}
y = f(x)
backward(y, y))");
  const auto verdict_with = [&](const std::string& pass) {
    TorchEngine engine(real_torch());
    const Target inductor{
        .backend = "inductor",
        .settings = {{"torch._inductor.config.cpp.cxx", "('/nonexistent',)"},
                     {"torch._inductor.config.post_grad_custom_post_pass", pass}}};
    return judge(engine, program, passes_only_target(inductor).value());
  };
  EXPECT_TRUE(verdict_with("None").agrees());
  // This planted graph pass turns each exp into a cosine, which the oracle must notice.
  EXPECT_EQ(verdict_with("lambda graph: [setattr(node, 'target', torch.ops.aten.cos.default) "
                         "for node in graph.nodes if node.target is torch.ops.aten.exp.default]")
                .divergence.value()
                .kind,
            DivergenceKind::kValue);
  EXPECT_FALSE(passes_only_target({.backend = "aot_eager"}));
}

TEST(TorchEngine, ReplacesAWorkerThatDiesOrLeaksState) {
  TorchEngine engine(real_torch());
  const auto run_with = [&](const std::string& planted) {
    return engine
        .prepare(parse(kFloat32Region), {.settings = {{"torch._dynamo.config.verbose", planted}}})
        ->run(Side::kEager);
  };
  const Observations healthy = run_with("False");
  EXPECT_EQ(run_with("__import__('os').abort()").failure()->type, "SIGABRT");
  EXPECT_FALSE(run_with("False").failure());
  EXPECT_TRUE(run_with("torch.set_grad_enabled(False) is None").failure());
  EXPECT_EQ(run_with("False").steps[0].state[0].value, healthy.steps[0].state[0].value);
}

}  // namespace
}  // namespace gradiff
