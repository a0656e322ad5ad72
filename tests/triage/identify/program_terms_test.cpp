#include "triage/identify/program_terms.h"

#include <gtest/gtest.h>

#include "programs.h"

namespace gradiff {
namespace {

bool chains_results(const std::string& wrapper, const std::string& returned) {
  return has_chained_results(program_of("x = tensor(f32, [2], ones)\ndef f(a) " + wrapper + R"( {
  t = sin(a)
  no_grad {
    u = cos(t)
  }
  v = exp(u)
  w = tanh(t)
  return )" + returned + "\n}\ny, z = f(x)"));
}

TEST(ChainedResults, AreThoseOfACompiledFunctionOfWhichOneComesFromAnother) {
  EXPECT_TRUE(chains_results("compile", "t, v"));
  EXPECT_FALSE(chains_results("compile", "v, w"));
  EXPECT_FALSE(chains_results("", "t, v"));
}

TEST(UnusedOp, IsOneThatNeitherWritesNorHasAResultThatIsUsed) {
  const auto has_one = [](const std::string& body) {
    return has_unused_op(
        program_of("x = tensor(f32, [2], ones)\ndef f(a) compile {\n" + body + "\n}\ny = f(x)"));
  };
  EXPECT_TRUE(has_one("t = sin(a)\nreturn a"));
  EXPECT_FALSE(has_one("t = sin(a)\nreturn t"));
  EXPECT_FALSE(has_one("sin_(a)\nreturn a"));
}

}  // namespace
}  // namespace gradiff
