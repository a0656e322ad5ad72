#include "triage/explain/blame.h"

#include <gmock/gmock.h>

#include "program/target/expectation.h"
#include "program/text/text.h"
#include "runtime/torch/real_torch.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

class Blame : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<int> release = release_of(real_torch().info().version);
    if (release < std::vector{2, 14} || release >= std::vector{2, 17})
      GTEST_SKIP() << "these bugs were measured on PyTorch 2.14 to 2.16";
  }

  // Returns the first part that is blamed for an entry of the catalogue.
  static std::string blame(const std::string& entry, const std::string& backend) {
    const Program program = load_program(GRADIFF_SOURCE_DIR "/corpus/findings/" + entry + ".prog");
    const Target target = with_quick_build({backend});
    real_torch().prepare(target);
    TorchEngine engine(real_torch());
    const Judgement judgement = judge(engine, program, target);
    if (!judgement.diverges()) return "it does not diverge";
    const std::vector<std::string> parts = find_blame(engine, {program, judgement}, target);
    return parts.empty() ? "nothing" : parts[0];
  }
};

TEST_F(Blame, NamesAPatternAPassOrADecomposition) {
  EXPECT_EQ(blame("softmax_of_quotient_keeps_float64", "inductor"), "pattern: div_softmax_pattern");
  EXPECT_EQ(blame("add_zero_returns_argument", "inductor"),
            "joint_graph_passes: constant_fold_uniform_value");
  EXPECT_EQ(blame("hardsigmoid_float64_gradient", "aot_eager_decomp_partition"),
            "decomposition: aten.hardsigmoid_backward.default");
}

TEST_F(Blame, NamesAPartThatASettingTurnsOff) {
  EXPECT_EQ(blame("half_amax_gradient_is_nan", "inductor"),
            "codegen: skipped half-precision casts");
}

TEST_F(Blame, NamesWhatLosesAnError) {
  EXPECT_EQ(blame("operand_dtypes_unchecked", "aot_eager_decomp_partition"),
            "decomposition: aten.mv.default");
}

TEST_F(Blame, NamesAStepOfThePartitioner) {
  EXPECT_EQ(blame("buffer_write_doubles_gradient", "aot_eager"), "partitioner: recomputation");
  EXPECT_EQ(blame("repeated_max_shares_memory", "aot_eager"),
            "partitioner: common subexpression elimination");
}

TEST_F(Blame, IsEmptyIfNoPartIsNeededOrTheStageHasNone) {
  EXPECT_EQ(blame("state_after_error", "eager"), "nothing");
  EXPECT_EQ(blame("unfold_write_zeroes_gaps", "aot_eager"), "nothing");
}

}  // namespace
}  // namespace gradiff
