#include "runtime/native/native_test.h"

namespace gradiff {
namespace {

using NativeConstructs = NativeTest;

TEST_F(NativeConstructs, AreUnsupportedOnBothSidesIfTheTableLacksThem) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"try", "try {\ny = sin(x)\n}"},
      {"try", "def f(p) compile {\ntry {\nq = sin(p)\n}\nr = cos(p)\nreturn r\n}\ny = f(x)"},
      {"autocast_object", "o = autocast_object(bf16)\ny = sin(x)"},
      {"checkpoint", "def f(p) checkpoint {\nq = sin(p)\nreturn q\n}\ny = f(x)"},
  };
  for (const auto& [construct, source] : cases) {
    for (const Side side : {Side::kEager, Side::kCompiled}) {
      const std::optional<Failure> failure = run(source, side).failure();
      ASSERT_TRUE(failure) << source;
      EXPECT_EQ(failure->kind, Failure::Kind::kUnsupported);
      EXPECT_EQ(failure->message, "the native engines do not support " + construct);
    }
  }
}

}  // namespace
}  // namespace gradiff
