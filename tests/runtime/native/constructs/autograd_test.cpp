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
