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

}  // namespace
}  // namespace gradiff
