// Runs opaque ops in real PyTorch.
#include <gmock/gmock.h>

#include "programs.h"
#include "real_torch.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

Judgement judge_opaque_op(const std::string& statement) {
  TorchEngine engine(real_torch());
  return judge(
      engine,
      program_of("x = tensor(f32, [6, 4], normal, seed=1, requires_grad)\n"
                 "def f(a) compile(fullgraph) {\n" +
                 statement + "\nreturn y\n}\nout = f(x)\nloss = sum(out)\nbackward(loss)\n"),
      {"aot_eager_decomp_partition"});
}

TEST(OpaqueOps, RunAndAgreeOnBothSides) {
  for (const char* statement :
       {"y = torch.special.erfcx(a) -> f32[6, 4]",
        "y, r = torch.linalg.qr(a, mode=\"reduced\") -> [f32[6, 4], f32[4, 4]]",
        "y = torch.ops.aten.sum.dim_IntList(a, [0], dtype=torch.float64) -> f64[4]",
        "y = torch.nn.functional.alpha_dropout(a, 0.5, training=true) -> f32[6, 4]"}) {
    const Judgement judgement = judge_opaque_op(statement);
    EXPECT_TRUE(judgement.agrees()) << statement << ": " << judgement.reason;
  }
}

TEST(OpaqueOps, AreInvalidIfPyTorchGivesAnotherTypeThanTheStatedOne) {
  const Judgement judgement = judge_opaque_op("y = torch.sin(a) -> f16[6, 4]");
  EXPECT_EQ(judgement.verdict, Verdict::kInvalid);
  EXPECT_THAT(
      judgement.reason,
      testing::HasSubstr("torch.sin gives float32[6, 4], but the program states float16[6, 4]"));
}

TEST(OpaqueOps, AreNotCalledUnlessPyTorchKnowsThemAsOps) {
  const Judgement judgement = judge_opaque_op("y = torch.typename(a) -> f32[]");
  EXPECT_EQ(judgement.verdict, Verdict::kInvalid);
  EXPECT_THAT(judgement.reason, testing::HasSubstr("torch.typename is not an op"));
}

TEST(OpaqueOps, AreInvalidIfTheyGiveNoTensorOrDoNotExist) {
  for (const char* statement : {"y = torch.numel(a) -> f32[]", "y = torch.no_such_op(a) -> f32[]"})
    EXPECT_EQ(judge_opaque_op(statement).verdict, Verdict::kInvalid) << statement;
}

}  // namespace
}  // namespace gradiff
