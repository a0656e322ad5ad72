#include "triage/report/title.h"

#include <gtest/gtest.h>

#include <cmath>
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

std::string title_of_text(const std::string& text, const Explanation& explanation) {
  return title_of(program_of(text), {}, explanation);
}

Explanation raising(const std::string& message, bool eager_fails = false) {
  const Symptom symptom{
      .type = Type::kException, .eager_fails = eager_fails, .detail = "KeyError: a _"};
  const RaisedError error{"KeyError", message, "", "ir.py:freeze"};
  return {
      {Verdict::kDiverge, "", Divergence{DivergenceKind::kException, symptom, "", 0, {}, error}},
      "inductor"};
}

constexpr const char* kSine = "x = tensor(f32, [2], ones)\ny = sin(x)";

TEST(Title, NamesTheOpsThenTheConstructsThenTheStage) {
  EXPECT_EQ(title(kWrongGradient),
            "Wrong gradient of `exp`, `mul_` and `unfold` under `no_grad` (AOTAutograd)");
}

TEST(Title, NamesOptionsConditionsAndThePartToBlame) {
  const Explanation blamed{
      {Verdict::kDiverge, "", kWrongGradient}, "inductor", {}, {"lowerings: aten.pool.default"}};
  EXPECT_EQ(title_of_text("x = tensor(bf16, [2, 5], nonfinite, layout=transposed)\n"
                          "y = avg_pool1d(x, 2, ceil_mode)",
                          blamed),
            "Wrong gradient of `avg_pool1d(ceil_mode=True)` in bfloat16 for NaN or infinite inputs "
            "and transposed inputs (Inductor, the lowering of aten.pool)");
}

TEST(Title, NamesFlexAttentionAsAnOp) {
  EXPECT_EQ(title_of_text("x = tensor(f32, [1, 1, 2, 16], ones)\ny = flex_attention(x, x, x)",
                          {{Verdict::kDiverge, "", kWrongGradient}, "aot_eager"}),
            "Wrong gradient of `flex_attention` (AOTAutograd)");
}

TEST(Title, NamesNoConditionsOfAProgramThatHasTooMany) {
  std::string text = kSine;
  for (const char* dtype : {"f16", "bf16", "f64", "i32", "i8", "u8"})
    text += std::string("\nx_") + dtype + " = tensor(" + dtype + ", [2], ones)";
  text += "\nz = tensor(f32, [64, 64], nonfinite, layout=transposed)";
  EXPECT_EQ(title_of_text(text, {{Verdict::kDiverge, "", kWrongGradient}, "aot_eager"}),
            "Wrong gradient of `sin` (AOTAutograd)");
}

TEST(Title, SaysWhenInputsShareMemory) {
  EXPECT_EQ(title_of_text("x = tensor(f32, [2, 2], ones)\ndef f(a, b) compile(dynamic) {\n"
                          "mul_(a, b)\n}\ny = t(x)\nf(x, y)",
                          {{Verdict::kDiverge, "", Divergence{DivergenceKind::kValue}}, "eager"}),
            "Wrong result of `mul_` and `t` with dynamic shapes when inputs share memory (Dynamo)");
}

TEST(Title, CountsAGlobalOfAnInnerFunctionAsAnInput) {
  EXPECT_EQ(title_of_text("x = tensor(f32, [2], ones)\ndef f() {\nmul_(x, 2)\n}\n"
                          "def g(a) compile {\nf()\n}\ng(x)",
                          {{Verdict::kDiverge, "", Divergence{DivergenceKind::kValue}}, "eager"}),
            "Wrong result of `mul_` when inputs share memory (Dynamo)");
}

TEST(Title, SaysWhichSideIsNaN) {
  const Divergence differs{DivergenceKind::kValue, {Type::kNonFinite}};
  const Figures figures{.eager = 1, .compiled = NAN};
  EXPECT_EQ(title_of_text(kSine, {{Verdict::kDiverge, "", differs, figures}, "tvm"}),
            "Result of `sin` is NaN instead of finite (backend tvm)");
}

TEST(Title, HasAWholeSentenceOfAnExceptionOrNone) {
  EXPECT_EQ(title_of_text(kSine, raising("\nGot 3 keys. Try again.\nHint: don't")),
            "KeyError in `sin` (Inductor): Got 3 keys");
  EXPECT_EQ(title_of_text(kSine, raising("No rule for <a.B object at 0x7f9e97>.Hint: add one")),
            "KeyError in `sin` (Inductor): No rule for <a.B object>");
  EXPECT_EQ(title_of_text(kSine, raising(std::string(500, 'x'))),
            "KeyError in `sin` (Inductor): raised in ir.py:freeze");
  EXPECT_EQ(title_of_text(kSine, raising("No key", /*eager_fails=*/true)),
            "Missing error in `sin` (Inductor): No key");
}

TEST(Title, IsThatOfAKnownCauseOrElseItsName) {
  EXPECT_EQ(title(kWrongGradient, "aot_eager", {}, {{.name = "ours", .title = "It is wrong"}}),
            "It is wrong (AOTAutograd) [ours]");
  EXPECT_EQ(title(kWrongGradient, "aot_eager", {}, {{"ours"}}), "ours");
}

TEST(Title, MarksAPlantedFault) {
  const Target planted{.backend = "native", .settings = {{std::string(kPlantSetting), "all"}}};
  EXPECT_EQ(title({DivergenceKind::kHang, {Type::kHang}}, "native", planted),
            "(planted) Hang in `exp`, `mul_` and `unfold` under `no_grad` (native engines)");
}

}  // namespace
}  // namespace gradiff
