#include "runtime/native/native_test.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

using NativeAot = NativeTest;

TEST_F(NativeAot, ClearsTheWeightCacheBetweenTwoAutocastsOfOneCompiledFunction) {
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

TEST_F(NativeAot, DivergesExactlyWhenTheAssumedBackwardAutocastIsFalse) {
  Program program = parse(kFloat32Region);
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

TEST_F(NativeAot, DoesNotMergeZerosOfTwoSigns) {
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

TEST_F(NativeAot, TracesOnceForEachGraphAndSetOfGuards) {
  const std::string function =
      "def f(p) compile {\na = sin(p)\ngraph_break()\nb = mm(a, a)\nreturn b\n}\n";
  const auto graphs = [&](const std::string& calls) {
    return run(function + calls, Side::kCompiled).graphs_built;
  };
  EXPECT_EQ(graphs("f(x)\nf(w)"), 2);
  EXPECT_EQ(graphs("f(x)\nf(c)"), 4);
  EXPECT_EQ(graphs("f(x)\nautocast(bf16) {\nf(x)\n}\nf(x)"), 4);
}

TEST_F(NativeAot, CapturesABackwardOnceForEachStructure) {
  const auto graphs = [&](const std::string& second) {
    return run("a = sin(x)\nbackward(a, c, compiled)\nb = " + second + "\nbackward(b, c, compiled)",
               Side::kCompiled)
        .graphs_built;
  };
  EXPECT_EQ(graphs("sin(w)"), 1);
  EXPECT_EQ(graphs("cos(w)"), 2);
}

}  // namespace
}  // namespace gradiff
