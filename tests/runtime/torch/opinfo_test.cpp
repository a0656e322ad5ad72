// Puts the installed PyTorch's OpInfo samples into programs, and runs those eagerly.
#include "runtime/torch/samples/opinfo.h"

#include <gmock/gmock.h>

#include "generators/generate.h"
#include "generators/rejected.h"
#include "program/text/text.h"
#include "programs.h"
#include "runtime/torch/real_torch.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

class OpInfoOps : public testing::Test {
 protected:
  static const OpInfo& opinfo() {
    static const OpInfo read = read_opinfo(choose_python(""), Device::kCpu, [](const auto&) {});
    return read;
  }

  void SetUp() override {
    if (!opinfo().absence.empty())
      GTEST_SKIP() << "SKIPPED: OpInfo's ops (" << opinfo().absence << ")";
  }

  static Selection selecting(const std::string& ops) {
    Selection selection;
    selection.select_ops(ops);
    // Eager compiles these constructs, which would take most of the test's time.
    selection.select_features("-cond,-while_loop,-flex_attention");
    selection.offer_opinfo(opinfo().ops, "");
    return selection;
  }

  // Goes through the program's text, as a campaign does.
  std::optional<Failure> eager_failure(const Program& program) {
    return engine_.prepare(parse(print(program)), {})->run(Side::kEager).failure();
  }

  TorchEngine engine_{real_torch()};
};

TEST_F(OpInfoOps, EachOccursInAValidProgram) {
  constexpr int kMostTries = 12;
  std::vector<std::string> missing;
  int usable = 0;
  for (const SampledOp& op : opinfo().ops) {
    if (op.samples.empty()) continue;
    ++usable;
    // This offers the op alone, since `--ops torch.add` would mean the declared op.
    Selection selection;
    const std::vector<SampledOp> alone{op};
    selection.select_ops("opinfo");
    selection.select_features("autocast,layout");
    selection.offer_opinfo(alone, "");
    bool is_valid = false;
    for (int index = 0; index < kMostTries && !is_valid; ++index) {
      Rng rng = rng_for(hash64(op.name), index);
      const Program program = generate(selection, rng).program;
      is_valid = uses(program, op.name) && !eager_failure(program);
    }
    if (!is_valid) missing.push_back(op.name);
  }
  EXPECT_GE(usable, 550);
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST_F(OpInfoOps, LeaveProgramsValid) {
  constexpr int kPrograms = 1000;
  const Selection selection = selecting("");
  int valid = 0, with_opinfo = 0;
  for (int index = 0; index < kPrograms; ++index) {
    Rng rng = rng_for(3, index);
    const Program program = generate(selection, rng).program;
    valid += eager_failure(program) ? 0 : 1;
    with_opinfo += uses(program, Trait::kOpaque) ? 1 : 0;
  }
  std::cout << valid << " of " << kPrograms << " valid, " << with_opinfo
            << " with an op from OpInfo\n";
  EXPECT_GE(valid, 0.95 * kPrograms);
  EXPECT_GE(with_opinfo, 0.15 * kPrograms);
}

TEST_F(OpInfoOps, AreLeftOutWithTheirModuleOrTheirDeclaredOp) {
  const auto offers = [](const Selection& selection, const std::string& name) {
    return std::ranges::any_of(selection.opinfo_ops(),
                               [&](const auto& each) { return each.first->name == name; });
  };
  const Selection without = selecting("-relu,-torch.linalg,torch.linalg.qr=2");
  EXPECT_TRUE(offers(without, "torch.linalg.qr") && offers(without, "torch.fft.fft"));
  EXPECT_FALSE(offers(without, "torch.linalg.svd") || offers(without, "torch.nn.functional.relu"));
  EXPECT_TRUE(selecting("relu").opinfo_ops().empty());
  EXPECT_THROW(selecting("torch.linalg.qrr"), InputError);
}

TEST_F(OpInfoOps, GiveTheirErrorInputsToRejectedPrograms) {
  const Selection selection = selecting("torch.linalg.cross");
  int refused = 0;
  for (int index = 0; index < 20; ++index) {
    Rng rng = rng_for(4, index);
    const std::optional<Program> program = generate_rejected(selection, rng);
    if (!program || !uses(*program, "torch.linalg.cross")) continue;
    EXPECT_THAT(eager_failure(*program).value_or(Failure{}).type,
                testing::AnyOf("RuntimeError", "IndexError"))
        << print(*program);
    ++refused;
  }
  EXPECT_GE(refused, 10);
}

}  // namespace
}  // namespace gradiff
