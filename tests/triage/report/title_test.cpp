#include "triage/report/title.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "programs.h"
#include "runtime/native/engine.h"

namespace gradiff {
namespace {

using Type = Symptom::Type;

const Divergence kWrongGradient{DivergenceKind::kGradient, {Type::kWrongValues, true}};

std::string title(const Divergence& divergence, const std::string& first_backend = "aot_eager",
                  const Target& target = {}, const std::vector<Cause>& causes = {}) {
  const Program program = program_of(R"(
x = tensor(f32, [8], normal, seed=1)
def f(a) compile {
  no_grad {
    b = exp(a)
  }
  mul_(b, b)
  c = unfold(b, 0, 3, 1)
  return c
}
y = f(x))");
  return title_of(program, target, {{Verdict::kDiverge, "", divergence}, first_backend, causes});
}

TEST(Title, NamesTheOpsThenTheConstructsThenTheStage) {
  EXPECT_EQ(title(kWrongGradient),
            "Wrong gradient of `exp` and `unfold` with a write and `no_grad` (AOTAutograd)");
}

TEST(Title, LeavesOutOpsThatAreNotPartOfTheSignature) {
  EXPECT_EQ(title({DivergenceKind::kStructure, {Type::kLosesRequiresGrad}}, "eager"),
            "Missing `requires_grad` on a result with a write and `no_grad` (Dynamo's tracing)");
}

TEST(Title, GivesAnExceptionsMessageAndAThirdPartysBackend) {
  const Symptom raises{.type = Type::kException, .eager_fails = true, .detail = "KeyError: a key"};
  EXPECT_EQ(title({DivergenceKind::kException, raises}, "tvm"),
            "Only eager fails: KeyError: a key (backend tvm)");
}

TEST(Title, IsTheNameOfAKnownCause) {
  EXPECT_EQ(title(kWrongGradient, "aot_eager", {}, {{"zeros-for-none"}}), "zeros-for-none");
}

TEST(Title, MarksAPlantedFault) {
  const Target planted{.backend = "native", .settings = {{std::string(kPlantSetting), "all"}}};
  EXPECT_EQ(title({DivergenceKind::kHang, {Type::kHang}}, "native", planted),
            "(planted) Hang in `exp` and `unfold` with a write and `no_grad` (native engines)");
}

}  // namespace
}  // namespace gradiff
