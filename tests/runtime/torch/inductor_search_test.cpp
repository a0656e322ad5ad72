// Tests the parts of the search that rely on the installed Inductor.
#include <gmock/gmock.h>

#include <algorithm>

#include "generators/inductor/near_miss.h"
#include "generators/profile.h"
#include "program/build/functions.h"
#include "programs.h"
#include "runtime/torch/inspection.h"
#include "runtime/torch/real_torch.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

const Target kQuick = with_quick_build({"inductor"});

// Adds a setting whose value breaks Inductor's own build in the worker, so that only a quick build
// can work.
Target without_usual_build(Target target) {
  target.settings.push_back(
      {"torch._inductor.config.debug",
       "setattr(__import__('torch._inductor.codecache')."
       "_inductor.codecache.CppPythonBindingsCodeCache, 'load_pybinding', None)"});
  return target;
}

TEST(QuickBuild, RunsForwardBackwardAndParallelKernelsAndShowsAPlantedFault) {
  const std::string statements = R"(
x = tensor(bf16, [9, 33], normal, seed=1, requires_grad)
def f(a) compile(dynamic) {
  b = relu(a)
  c = linear(b, a)
  d = softmax(c, 0)
  return d
}
y = f(x)
backward(y, y))";
  TorchEngine engine(real_torch());
  const Program parallel =
      program_of("config(threads=3, setting=\"cpp.min_chunk_size=2\")" + statements);
  EXPECT_TRUE(judge(engine, parallel, without_usual_build(kQuick)).agrees());
  Target planted = without_usual_build(kQuick);
  planted.settings.push_back(read_setting("cpp.inject_relu_bug_TESTING_ONLY=accuracy", "test"));
  EXPECT_EQ(judge(engine, program_of(statements), planted).divergence.value().kind,
            DivergenceKind::kValue);
}

TEST(QuickBuild, RaisesAKernelsErrorAndACompilersError) {
  const Program program = program_of(R"(
x = tensor(f32, [4], normal)
i = tensor(i64, [2], integers, shift=9)
def f(a, j) compile {
  b = gather(a, 0, j)
  c = relu(b)
  return c
}
y = f(x, i))");
  TorchEngine engine(real_torch());
  const auto failure_on = [&](const Target& target) {
    return describe(engine.prepare(program, target)->run(Side::kCompiled).failure().value());
  };

  Target planted = kQuick;
  planted.settings = {read_setting("cpp.inject_relu_bug_TESTING_ONLY=compile_error", "test")};
  EXPECT_THAT(failure_on(planted), testing::HasSubstr("CppCompileError"));
  EXPECT_THAT(failure_on(without_usual_build(kQuick)), testing::HasSubstr("index out of bounds"));
}

TEST(OptionalPass, ThatThisPyTorchLacksMakesAProgramSkipped) {
  TorchEngine engine(real_torch());
  const Program program =
      program_of("config(pre_grad_pass=\"no_such_pass\")\nx = tensor(f32, [2], normal)");
  EXPECT_EQ(judge(engine, program, kQuick).verdict, Verdict::kSkipped);
}

TEST(InstalledPatterns, CanMostlyBeWrittenAndMakeTheirRewritesRun) {
  const InstalledCompiler installed = inspect_compiler(real_torch(), true);
  EXPECT_EQ(installed.settings.at("torch._inductor.config.freezing"), Value(false));
  const std::vector<double> weights = pattern_weights(installed);
  Rng rng(1);
  const Profile profile{.op_weights = draw_profile(Selection(), rng).op_weights,
                        .sizes = {2, 4, 6},
                        .installed = &installed};
  TorchEngine engine(real_torch());
  bool is_fused = false;
  int written = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Pattern& pattern = installed.patterns[i];
    Program program;
    Builder b(program, Checker(program, Device::kCpu, Strictness::kStrict), program.main, profile,
              rng);
    const auto add = [&] {
      call_new_function(b, {make("compile")}, [&] { add_pattern(b, pattern, Variation::kNone); });
    };
    if (weights[i] == 0 || !b.attempt(add, 30)) continue;
    ++written;
    if (pattern.name != "_sfdp_pattern_1") continue;
    // This graph pass raises unless the rewrite has put a fused attention into the graph.
    Target target = kQuick;
    target.settings = {{"torch._inductor.config.post_grad_custom_pre_pass",
                        "lambda graph: 1 / ('scaled_dot_product' in str(graph))"}};
    is_fused = judge(engine, program, target).agrees();
  }
  EXPECT_GT(written, 0.85 * static_cast<double>(std::ranges::count_if(weights, std::identity())));
  EXPECT_GT(written, 100);

  EXPECT_TRUE(is_fused);
}

}  // namespace
}  // namespace gradiff
