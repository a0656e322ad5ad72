#include "runtime/native/engine.h"

#include <gmock/gmock.h>

#include "fuzz/search/core_selection.h"
#include "generators/generate.h"
#include "oracles/structure.h"
#include "programs.h"
#include "runtime/native/aot/faults.h"
#include "support/error.h"
#include "triage/confirm/judge.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

const std::string kInputs = R"(
x = tensor(f32, [4, 4], normal, seed=1, requires_grad)
w = tensor(f32, [4, 4], normal, seed=2, requires_grad)
c = tensor(f32, [4, 4], normal, seed=3)
)";

class Native : public testing::Test {
 protected:
  Observations run(const std::string& statements, Side side, Device policy = Device::kCpu) {
    return engine.prepare(program_of(kInputs + statements), {.device = policy})->run(side);
  }

  Array eager(const std::string& statements, const std::string& label,
              Device policy = Device::kCpu) {
    return find_tensor(run(statements, Side::kEager, policy).steps[0], label)->array.value();
  }

  NativeEngine engine{Device::kCpu};
};

TEST_F(Native, ClearsTheWeightCacheBetweenTwoAutocastsOfOneCompiledFunction) {
  const Program program = program_of(kInputs + R"(
def f(a, b) compile(backward_autocast=off) {
  autocast(bf16) {
    first = mm(a, b)
  }
  autocast(bf16) {
    second = mm(b, a)
  }
  both = add(first, second)
  return both
}
y = f(c, w)
backward(y, c)
)");
  EXPECT_EQ(judge(engine, program, {}).verdict, Verdict::kAgree);
}

TEST_F(Native, ShowsTheIslandCaseExactlyWhenTheAssumptionIsFalse) {
  Program program = parse(kIsland);
  EXPECT_TRUE(judge(engine, program, {}).diverges());
  const Observations compiled = engine.prepare(program, {})->run(Side::kCompiled);
  const Array& gradient = *find_tensor(compiled.steps[0], "w.grad")->array;
  EXPECT_EQ(gradient.type.dtype, DType::kF32);
  for (size_t i = 0; i < gradient.size(); ++i)
    ASSERT_EQ(round_to(DType::kBF16, gradient[i]), gradient[i]);
  Value& assumption = program.functions[0].wrappers[0]["backward_autocast"];
  assumption = "off";
  EXPECT_EQ(judge(engine, program, {}).verdict, Verdict::kAgree);
  assumption = Value::List{"f16"};
  EXPECT_TRUE(judge(engine, program, {}).diverges());
}

TEST_F(Native, RunsBackwardUnderTheAutocastWhereItIsCalled) {
  const auto is_bf16 = [](const Array& array) {
    return round_to(DType::kBF16, array[0]) == array[0];
  };
  EXPECT_FALSE(is_bf16(eager("y = mm(x, w)\nbackward(y, c)", "x.grad")));
  EXPECT_TRUE(is_bf16(eager("y = mm(x, w)\nautocast(bf16) {\nbackward(y, c)\n}", "x.grad")));
}

TEST_F(Native, FollowsEachDevicesAutocastPolicy) {
  const std::string source = "autocast(inherit) {\ny = mm(x, w)\nz = softmax(y, 0)\n}";
  EXPECT_EQ(eager(source, "z").type.dtype, DType::kBF16);
  EXPECT_EQ(eager(source, "y", Device::kCuda).type.dtype, DType::kF16);
  EXPECT_EQ(eager(source, "z", Device::kCuda).type.dtype, DType::kF32);
}

TEST_F(Native, SumsACachedWeightsGradientsInTheLowerPrecision) {
  const auto sums_in_bf16 = [&](const std::string& cache) {
    const Array gradient = eager("autocast(bf16, cache_enabled=" + cache +
                                     ") {\na = mm(x, w)\nb = mm(a, w)\n}\nbackward(b, c)",
                                 "w.grad");
    bool all = true;
    for (size_t i = 0; i < gradient.size(); ++i)
      all &= round_to(DType::kBF16, gradient[i]) == gradient[i];
    return all;
  };
  EXPECT_TRUE(sums_in_bf16("true"));
  EXPECT_FALSE(sums_in_bf16("false"));
}

TEST_F(Native, RunsHooksAndAccumulates) {
  const std::string source = R"(def triple(g) {
h = mul(g, 3)
return h
}
hook(x, triple)
y = sum(x)
backward(y)
backward(y))";
  EXPECT_EQ(eager(source, "x.grad")[5], 6);
}

TEST_F(Native, KeepsAHooksNamesFromWhatItCalls) {
  const std::string source = R"(g = tensor(f32, [4, 4], ones, scale=5)
def scale(v) {
u = mul(v, g)
return u
}
def scaled(g) {
h = scale(g)
return h
}
hook(x, scaled)
y = sum(x)
backward(y))";
  EXPECT_EQ(eager(source, "x.grad")[5], 5);
}

TEST_F(Native, DoesNotMergeZerosOfTwoSigns) {
  const std::string source = R"(def f(c) compile {
m = gt(c, 0)
a = masked_fill(c, m, 0.0)
b = masked_fill(c, m, -0.0)
p = reciprocal(a)
q = reciprocal(b)
return p, q
}
p, q = f(c))";
  EXPECT_EQ(judge(engine, program_of(kInputs + source), {}).verdict, Verdict::kAgree);
}

TEST_F(Native, GivesAProductItsTrueSignWhereItsTermsOverflowBothWays) {
  const std::string source = R"(a = literal(f32, [1, 2], [2e19, 9e19])
b = literal(f32, [2, 1], [2e19, -2e19])
y = mm(a, b))";
  EXPECT_EQ(eager(source, "y")[0], -INFINITY);
}

TEST_F(Native, NormalisesValuesWhoseSquaresOverflowFloat32) {
  EXPECT_EQ(eager("a = literal(f32, [1, 1, 2], [3e19, -3e19])\ny = instance_norm(a)", "y")[1], -1);
}

TEST_F(Native, TracesOnceForEachGraphAndSetOfGuards) {
  const std::string function =
      "def f(p) compile {\na = sin(p)\ngraph_break()\nb = mm(a, a)\nreturn b\n}\n";
  const auto graphs = [&](const std::string& calls) {
    return run(function + calls, Side::kCompiled).graphs_built;
  };
  EXPECT_EQ(graphs("f(x)\nf(w)"), 2);
  EXPECT_EQ(graphs("f(x)\nf(c)"), 4);
  EXPECT_EQ(graphs("f(x)\nautocast(bf16) {\nf(x)\n}\nf(x)"), 4);
}

TEST_F(Native, CapturesABackwardOnceForEachStructure) {
  const auto graphs = [&](const std::string& second) {
    return run("a = sin(x)\nbackward(a, c, compiled)\nb = " + second + "\nbackward(b, c, compiled)",
               Side::kCompiled)
        .graphs_built;
  };
  EXPECT_EQ(graphs("sin(w)"), 1);
  EXPECT_EQ(graphs("cos(w)"), 2);
}

TEST_F(Native, CanBeStoppedBetweenFloat64Runs) {
  NativeEngine stopping(Device::kCpu, [] { throw InputError("stop"); });
  EXPECT_THROW(judge(stopping, parse(kIsland), {}), InputError);
}

TEST_F(Native, SaysWhatItDoesNotSupport) {
  const Judgement judgement = judge(engine, program_of(kInputs + "y = cumsum(x, 0)"), {});
  EXPECT_EQ(judgement.verdict, Verdict::kSkipped);
  EXPECT_THAT(judgement.reason, testing::HasSubstr("do not support cumsum"));
  EXPECT_GE(
      std::ranges::count_if(all_ops(), [](const Op* op) { return has_native_definition(*op); }),
      60);
  EXPECT_THROW(validate_native_settings({.settings = {{std::string(kPlantSetting), "typo"}}}),
               InputError);
}

TEST_F(Native, IsQuietUntilAFaultIsPlanted) {
  Selection selection;
  selection.select_features("-false_assumption,repeat_call=2,compiled_autograd=3,tensor_hook=2");
  selection = within_core(selection);
  std::vector<native::FaultInfo> unseen(native::all_faults().begin(), native::all_faults().end());
  for (int index = 0; index < 20000 && !unseen.empty(); ++index) {
    Rng rng = rng_for(3, index);
    const Program program = generate(selection, rng).program;
    if (may_assume_falsely(program, Device::kCpu)) continue;
    ASSERT_FALSE(judge(engine, program, {}).diverges()) << print(program);
    std::erase_if(unseen, [&](const native::FaultInfo& fault) {
      return judge(engine, program,
                   {.settings = {{std::string(kPlantSetting), std::string(fault.name)}}})
          .diverges();
    });
  }
  for (const native::FaultInfo& fault : unseen) ADD_FAILURE() << fault.name << " was never seen";
}

}  // namespace
}  // namespace gradiff
