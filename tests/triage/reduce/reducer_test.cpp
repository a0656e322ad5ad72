#include "triage/reduce/reducer.h"

#include <gtest/gtest.h>

#include <regex>

#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include "generators/generate.h"
#include "planted_failures.h"
#include "program/check/checker.h"
#include "program/text/text.h"
#include "programs.h"
#include "support/interrupt.h"

namespace gradiff {
namespace {

TEST(Reducer, ShrinksGeneratedProgramsToThePlantedOp) {
  int programs = 0;
  int ops_left = 0;
  for (int index = 0; programs < 40; ++index) {
    Rng rng = rng_for(3, index);
    const Program program = generate(Selection(), rng).program;
    if (op_count(program) < 8 || !has_gradient_through(program, "matmul")) continue;
    std::set<std::string> tried;
    const Reduced reduced = reduce_with(program, [&](const Program& candidate) {
      EXPECT_TRUE(tried.insert(print(candidate)).second);
      EXPECT_TRUE(passes(candidate, Device::kCpu, Strictness::kStrict));
      return has_gradient_through(candidate, "matmul");
    });
    EXPECT_TRUE(reduced.complete && has_gradient_through(reduced.program, "matmul"));
    EXPECT_LE(op_count(reduced.program), 4) << print(reduced.program);
    ++programs;
    ops_left += op_count(reduced.program);
  }
  EXPECT_LE(ops_left, 1.5 * programs);
}

TEST(Reducer, FindsTheOneSubgraphToBlameWithoutRunningTheRestAgain) {
  Selection batched;
  batched.select_features("layout");
  batched.subgraphs = 8;
  for (int index = 0, programs = 0; programs < 5; ++index) {
    Rng rng = rng_for(4, index);
    const Program program = generate(batched, rng).program;
    if (!has_gradient_through(program, "linear")) continue;
    ++programs;
    int large_attempts = 0;
    reduce_with(program, [&](const Program& candidate) {
      large_attempts += 2 * op_count(candidate) > op_count(program) ? 1 : 0;
      return has_gradient_through(candidate, "linear");
    });
    EXPECT_LE(large_attempts, 1) << print(program);
  }
}

TEST(Reducer, ReplacesAnOpWhoseLaterResultsAreUnused) {
  const Program program = program_of(R"(
x = tensor(f32, [], normal, requires_grad)
def f(a) compile {
  b, c = max_along(a, 0)
  return b
}
y = f(x))");
  const Reduced reduced = reduce_with(program, [](const Program& p) { return op_count(p) > 0; });
  EXPECT_FALSE(uses(reduced.program, "max_along")) << print(reduced.program);
}

TEST(Reducer, ReplacesOpsThatOnlyPassOnExtremeValues) {
  const Program program = program_of(R"(
x = tensor(f32, [16], normal, scale=10000.0)
def f(a) compile {
  b = cat([a, a])
  c = erf(b)
  return c
}
y = f(x))");
  const Reduced reduced = reduce_with(program, [](const Program& p) {
    return std::ranges::any_of(p.declarations, [&](const Statement& input) {
      return uses(p, "erf") && input.has(Trait::kSeeded) && input["scale"] == 10000.0 &&
             (uses(p, "cat") || input["shape"].items()[0] == 32);
    });
  });
  EXPECT_EQ(op_count(reduced.program), 1) << print(reduced.program);
}

TEST(Reducer, DropsAWriteThatOnlyMakesItsTargetRequireGrad) {
  const Program program = program_of(R"(
x = tensor(f32, [2], normal, requires_grad)
buffer = tensor(f32, [2], normal)
def f(a, b) compile {
  copy_(b, a)
  c = erf(b)
  return c
}
y = f(x, buffer)
loss = sum(y)
backward(loss))");
  const Reduced reduced = reduce_with(program, [](const Program& p) {
    const bool is_self_contained = p.functions.size() == 1 && free_names(p.functions[0]).empty();
    return is_self_contained && uses(p, "erf") && p.functions[0].params.back() == "b" &&
           has_gradient_through(p, "erf");
  });
  EXPECT_EQ(op_count(reduced.program), 1) << print(reduced.program);
}

TEST(Reducer, ReplacesAnyRandomOpWithDropoutAndAnyWriteWithMul) {
  const Program program = program_of(R"(
x = tensor(f32, [2, 2, 2, 2], normal, seed=1)
w = tensor(f32, [2, 2, 2, 2], normal, seed=2)
def f(a, b) compile {
  lerp_(a, b, 0.5)
  c = dropout2d(a, 0.5)
  return c
}
y = f(x, w))");
  const Program reduced = reduce_with(program, [](const Program& p) {
                            if (p.functions.size() != 1 || p.functions[0].body.size() != 2)
                              return false;
                            const Block& body = p.functions[0].body;
                            return body[0].op->has(Trait::kInPlace) && body[0].args[1].is<Ref>() &&
                                   body[1].op->has(Trait::kRandom);
                          }).program;
  EXPECT_TRUE(uses(reduced, "mul_") && uses(reduced, "dropout")) << print(reduced);
}

TEST(Reducer, ReducesScopesShapesDtypesAndOptions) {
  const Program program = program_of(R"(
config(cse=false)
x = tensor(f16, [3, 17, 17], edges, seed=1, layout=transposed, requires_grad)
def f(a) compile(dynamic) {
  enable_grad {
    b = gelu(a, approximate=tanh)
  }
  return b
}
y = f(x)
loss = sum(y)
backward(loss, retain_graph))");
  const Reduced reduced =
      reduce_with(program, [](const Program& p) { return has_gradient_through(p, "gelu"); });
  EXPECT_EQ(print(reduced.program), R"(gradiff 1
x = tensor(f32, [2], ones, requires_grad)
x0 = tensor(f32, [2], ones)

def f(a) compile {
  b = gelu(a)
  return b
}

y = f(x)
backward(y, gradient=x0)
)");
}

TEST(Reducer, GivesInputsThePlainestValuesThatStillFail) {
  const auto input_after = [](const std::string& shape, const std::string& harmless) {
    const Program program =
        program_of("x = tensor(f32, " + shape + ", normal, seed=1)\ny = erf(x)");
    const StillFails fails = [&](const Program& p) {
      const std::string text = print(p);
      return uses(p, "erf") && text.find(shape) != std::string::npos &&
             !std::regex_search(text, std::regex(harmless));
    };
    return print(reduce_with(program, fails).program.declarations.at(0));
  };
  EXPECT_EQ(input_after("[2]", "ones"), "x = literal(f32, [2], [0.7, -0.6])");
  EXPECT_EQ(input_after("[40]", "ones"), "x = tensor(f32, [40], sequence)");
  EXPECT_EQ(input_after("[40]", "ones|sequence"), "x = tensor(f32, [40], uniform, seed=1)");
}

TEST(Reducer, KeepsAnInputOfOnes) {
  const Program program = program_of("x = tensor(f32, [2], ones)\ny = erf(x)");
  const Reduced reduced = reduce_with(program, [](const Program& p) { return uses(p, "erf"); });
  EXPECT_EQ(print(reduced.program), print(program));
}

TEST(Reducer, PutsPlainOpsWhereAnyWouldDoOnAnyNumberOfThreads) {
  const Program program = program_of(R"(
x = tensor(f32, [4, 4], normal, seed=1, requires_grad)
def f(a) compile {
  b = hardswish(a)
  c = erf(b)
  return c
}
y = f(x))");
  const StillFails two_ops = [](const Program& p) {
    return uses(p, "erf") && p.functions.size() == 1 && p.functions[0].body.size() == 2;
  };
  const Reduced alone = reduce_with(program, two_ops);
  EXPECT_TRUE(uses(alone.program, "clone")) << print(alone.program);
  EXPECT_EQ(reduce(program, Device::kCpu, {two_ops, two_ops, two_ops}).program, alone.program);
}

TEST(Reducer, ContinuesWhenTheFailureNeedsAnOpThatHasBecomeDead) {
  const Program program = program_of(R"(
x = tensor(f32, [2], normal)
def g(a, b) {
  c = add(a, b)
  return c
}
def f(a) compile {
  b = erf(a)
  c = cos(a)
  d = g(c, b)
  return d
}
y = f(x))");
  const auto has_both = [](const Program& p) { return uses(p, "erf") && uses(p, "cos"); };
  const Program reduced = reduce_with(program, has_both).program;
  EXPECT_EQ(reduced.functions.size(), 1) << print(reduced);
  EXPECT_LE(op_count(reduced), 3) << print(reduced);
}

TEST(Reducer, KeepsTheBestSoFarWhenInterrupted) {
  std::optional<Program> kept;
  const Reduced reduced = reduce_with(parse(kFloat32Region), [&](const Program& candidate) {
    if (kept) throw Interrupted();
    if (has_gradient_through(candidate, "linear")) kept = candidate;
    return kept.has_value();
  });
  EXPECT_FALSE(reduced.complete);
  EXPECT_EQ(reduced.program, kept);
  EXPECT_NE(reduced.program, parse(kFloat32Region));
}

}  // namespace
}  // namespace gradiff
