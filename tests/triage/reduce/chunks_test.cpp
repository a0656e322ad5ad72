// Tests that the reducer shrinks large programs of many structures to the ops that cause the
// failure. The number of candidates that it tries must grow only logarithmically with the size.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <string>

#include "planted_failures.h"
#include "programs.h"

namespace gradiff {
namespace {

constexpr int kOps = 512;
// The most candidate programs that the reducer may try on a program of kOps ops. A reducer that
// removed one statement at a time would try more than kOps.
constexpr int kMostAttempts = 70;
constexpr int kMostAttemptsForTwoOps = 120;

// Repeats `pattern` for i from `first` up to `end`, with `{0}` as i and `{1}` as i + 1.
std::string repeated(const std::string& pattern, int first, int end) {
  std::string text;
  for (int i = first; i < end; ++i) text += fmt::format(fmt::runtime(pattern), i, i + 1);
  return text;
}

// Repeats `pattern` `count` times, but puts `fault` in the place of repetition `at`.
std::string with_fault(const std::string& pattern, int count, const std::string& fault, int at) {
  return repeated(pattern, 0, at) + repeated(fault, at, at + 1) + repeated(pattern, at + 1, count);
}

const std::string kSin = "t{1} = sin(t{0})\n";
const std::string kErf = "t{1} = erf(t{0})\n";

// Returns a program that calls a compiled function and runs a backward pass through its result. The
// function takes `t0`, runs `body` and returns `t<last>`. The text `before` precedes the function.
Program trained(const std::string& body, int last, const std::string& before = "") {
  return program_of(fmt::format(R"(x = tensor(f32, [4, 4], normal, requires_grad)
{}
def f(t0) compile {{
{}
return t{}
}}
y = f(x)
loss = sum(y)
backward(loss))",
                                before, body, last));
}

bool erf_is_differentiated(const Program& program) { return has_gradient_through(program, "erf"); }

void expect_reduces(const Program& program, const StillFails& fails, int ops, int most_attempts) {
  ASSERT_TRUE(fails(program));
  const Reduced reduced = reduce_with(program, fails);
  EXPECT_TRUE(reduced.complete && fails(reduced.program));
  EXPECT_EQ(op_count(reduced.program), ops) << print(reduced.program);
  EXPECT_LE(reduced.attempts, most_attempts);
}

void expect_reduces_to_erf(const Program& program) {
  expect_reduces(program, erf_is_differentiated, 1, kMostAttempts);
}

TEST(LargeProgram, ReducesToAFaultAnywhereInAChain) {
  for (const int at : {0, kOps / 3, kOps - 1}) {
    expect_reduces_to_erf(trained(with_fault(kSin, kOps, kErf, at), kOps));
  }
}

TEST(LargeProgram, CostsAtMostTwoMoreAttemptsForTwiceTheOps) {
  const auto attempts = [](int ops) {
    const Program program = trained(with_fault(kSin, ops, kErf, 0), ops);
    return reduce_with(program, erf_is_differentiated).attempts;
  };
  EXPECT_LE(attempts(1024), attempts(128) + 3 * 2);
}

TEST(LargeProgram, ReducesResidualBlocksThatChangeShapeAndDtype) {
  const auto block = [](const std::string& op) {
    return "a{0} = matmul(t{0}, up{0})\nb{0} = to(a{0}, f64)\nc{0} = " + op +
           "(b{0})\nd{0} = to(c{0}, f32)\ne{0} = matmul(d{0}, down{0})\nt{1} = add(t{0}, e{0})\n";
  };
  const std::string weights = repeated(
      "up{0} = tensor(f32, [4, 8], normal, requires_grad)\n"
      "down{0} = tensor(f32, [8, 4], normal, requires_grad)\n",
      0, 80);
  expect_reduces_to_erf(trained(with_fault(block("sin"), 80, block("erf"), 29), 80, weights));
}

TEST(LargeProgram, ReducesAChainInWhichNoShapeOccursTwice) {
  expect_reduces_to_erf(trained(with_fault("t{1} = pad(t{0}, [0, 1])\n", kOps, kErf, 100), kOps));
}

TEST(LargeProgram, ReducesAFunctionWithManyOutputs) {
  expect_reduces_to_erf(program_of(fmt::format(
      "x = tensor(f32, [], normal, requires_grad)\n"
      "def f(p) compile {{\n{}return {}p\n}}\n{}y = f(x)\n{}",
      with_fault("t{0} = sin(p)\n", 200, "t{0} = erf(p)\n", 77), repeated("t{0}, ", 0, 200),
      repeated("y{0}, ", 0, 200), repeated("backward(y{0}, retain_graph)\n", 0, 200))));
}

TEST(LargeProgram, ReducesTheInputsThatAGradLists) {
  expect_reduces_to_erf(program_of(fmt::format(
      "x = tensor(f32, [], normal, requires_grad)\n{}"
      "def f(t0) compile {{\n{}return t300\n}}\ny = f(x)\n{}g = grad(y, [{}x])",
      repeated("w{0} = tensor(f32, [], normal, requires_grad)\n", 0, 300),
      with_fault("t{1} = mul(t{0}, w{0})\n", 300, "u = mul(t{0}, w{0})\nt{1} = erf(u)\n", 170),
      repeated("g{0}, ", 0, 300), repeated("w{0}, ", 0, 300))));
}

TEST(LargeProgram, ReducesAFaultInAnOpWithManyOperands) {
  const Program program = trained(repeated("u{0} = mul(t0, {1})\n", 0, 300) + "t1 = cat([" +
                                      repeated("u{0}, ", 0, 300) + "t0])",
                                  1);
  expect_reduces(
      program, [](const Program& p) { return has_gradient_through(p, "cat"); }, 1, kMostAttempts);
}

TEST(LargeProgram, ReducesOpsSpreadOverScopesAndFunctions) {
  const auto function = [](const std::string& op) {
    return "def g{0}(a) {{\nb = sin(a)\nenable_grad {{\nc = " + op + "(b)\n}}\nreturn c\n}}\n";
  };
  expect_reduces_to_erf(trained(repeated("t{1} = g{0}(t{0})\n", 0, 120), 120,
                                with_fault(function("cos"), 120, function("erf"), 41)));
}

TEST(LargeProgram, ReducesManyCallsOfOneFunction) {
  expect_reduces_to_erf(trained(repeated("t{1} = g(t{0})\n", 0, 300), 300,
                                "def g(a) {\nb = sin(a)\nc = erf(b)\nreturn c\n}"));
}

TEST(LargeProgram, ReducesManyGraphBreaks) {
  expect_reduces_to_erf(trained(with_fault(kSin + "graph_break()\n", 256, kErf, 99), 256));
}

TEST(LargeProgram, KeepsTwoDistantOpsConnected) {
  const std::string body = with_fault(kSin, 450, kErf, 37) +
                           repeated("t{1} = tanh(t{0})\n", 450, 451) + repeated(kSin, 451, kOps);
  expect_reduces(
      trained(body, kOps), [](const Program& p) { return flows_between(p, "erf", "tanh"); }, 2,
      kMostAttemptsForTwoOps);
}

TEST(LargeProgram, FollowsAFaultThroughAWrite) {
  const auto writes = [](const std::string& op) {
    return "u{0} = " + op + "(t0)\nadd_(b, u{0})\n";
  };
  const Program program = trained(
      "b = clone(t0)\n" + with_fault(writes("sin"), 256, writes("erf"), 90) + "t1 = tanh(b)", 1);
  // Three ops must remain: `erf`, `tanh`, and the `add_` that writes `erf`'s result into `tanh`'s
  // operand.
  expect_reduces(
      program, [](const Program& p) { return flows_between(p, "erf", "tanh"); }, 3,
      kMostAttemptsForTwoOps);
}

TEST(LargeProgram, ReducesToTheSameProgramOnAnyNumberOfThreads) {
  const Program program = trained(with_fault(kSin, 128, kErf, 50), 128);
  const StillFails fails = erf_is_differentiated;
  EXPECT_EQ(reduce(program, Device::kCpu, {fails, fails, fails}).program,
            reduce_with(program, fails).program);
}

}  // namespace
}  // namespace gradiff
