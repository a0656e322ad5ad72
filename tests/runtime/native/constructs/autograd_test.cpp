#include "runtime/native/native_test.h"

namespace gradiff {
namespace {

using NativeAutograd = NativeTest;

TEST_F(NativeAutograd, RunsHooksAndAccumulates) {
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

// With the inputs [y, x], PyTorch returns the gradient of y from before its hook, which is 1.
TEST_F(NativeAutograd, GivesAHookedIntermediatesGradientOnlyWhereItMatchesPyTorch) {
  const std::string start = R"(def triple(g) {
h = mul(g, 3)
return h
}
y = sin(x)
hook(y, triple)
z = sum(y)
)";
  EXPECT_EQ(eager(start + "dy = grad(z, [y])", "dy")[5], 3);
  EXPECT_EQ(run(start + "dy, dx = grad(z, [y, x])", Side::kEager).failure().value().kind,
            Failure::Kind::kUnsupported);
}

// PyTorch returns the cotangent itself here, so the result still requires grad.
TEST_F(NativeAutograd, SkipsAGradThatReturnsACotangentWhichRequiresGrad) {
  EXPECT_EQ(run("y = sin(x)\ndy = grad(y, [y], gradient=x)", Side::kEager).failure().value().kind,
            Failure::Kind::kUnsupported);
  EXPECT_FALSE(run("y = sin(x)\ndx = grad(y, [x], gradient=x)", Side::kEager).failure());
}

TEST_F(NativeAutograd, KeepsAHooksNamesFromWhatItCalls) {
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

}  // namespace
}  // namespace gradiff
