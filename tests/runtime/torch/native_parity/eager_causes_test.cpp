#include <gmock/gmock.h>

#include "program/target/expectation.h"
#include "program/text/text.h"
#include "runtime/native/engine.h"
#include "runtime/paired_trial.h"
#include "runtime/torch/real_torch.h"
#include "triage/confirm/eager_causes.h"
#include "triage/confirm/judge.h"
#include "triage/identify/known_causes.h"

namespace gradiff {
namespace {

// This engine compares native eager with PyTorch's eager. `fault` changes each program before the
// native side runs it, to imitate a bug in the native engine.
class AgainstTorch final : public Engine {
 public:
  std::unique_ptr<Trial> prepare(const Program& program, const Target& /*target*/) override {
    Program ours = program;
    fault(ours);
    return std::make_unique<PairedTrial>(torch_.prepare(program, {.reference = "torch"}),
                                         native_.prepare(ours, {}), Side::kEager);
  }
  void discard_compiled_code() override {}
  void restart() override {}

  std::function<void(Program&)> fault = [](Program&) {};

 private:
  TorchEngine torch_{real_torch()};
  NativeEngine native_{Device::kCpu};
};

class EagerCauses : public testing::Test {
 protected:
  // Compares native eager with PyTorch's eager on a program in corpus/findings/. Returns "agrees",
  // the name of the known inconsistency in PyTorch that explains the difference, or "unexplained".
  std::string_view outcome(const std::string& file, const std::string& backend = "native") {
    const Target target{.backend = backend, .reference = "torch"};
    const Program program = load_program(GRADIFF_SOURCE_DIR "/corpus/findings/" + file + ".prog");
    const Judgement judgement = judge(engine, program, target);
    if (judgement.agrees()) return "agrees";
    return eager_inconsistency(engine, program, judgement, target).value_or("unexplained");
  }

  void plant(const std::string& op, const std::string& option, double value) {
    engine.fault = [=](Program& program) {
      for_each_statement(program, [&](Statement& each) {
        if (op_name(each) == op) each[option] = value;
      });
    };
  }

  const std::vector<int> release = release_of(real_torch().info().version);
  AgainstTorch engine;
};

TEST_F(EagerCauses, AreShownByPyTorchsOtherKernel) {
  if (release < std::vector{2, 14} || release >= std::vector{2, 17})
    GTEST_SKIP() << "these faults were measured on PyTorch 2.14 to 2.16";
  EXPECT_EQ(outcome("eager_batch_norm_layout"), "eager-batch-norm-layout");
  EXPECT_EQ(outcome("eager_attention_nonfinite"), "eager-attention-nonfinite");
  EXPECT_EQ(outcome("eager_autocast_cache"), "eager-autocast-cache");
  if (release < std::vector{2, 15}) {
    EXPECT_EQ(outcome("eager_gradient_at_nan"), "eager-gradient-at-nan");
  } else if (release >= std::vector{2, 16}) {
    EXPECT_EQ(outcome("eager_gradient_at_nan"), "agrees");
  }
}

TEST_F(EagerCauses, ExcuseACompilerOnlyIfNoKernelChanges) {
  if (release < std::vector{2, 14} || release >= std::vector{2, 17})
    GTEST_SKIP() << "these faults were measured on PyTorch 2.14 to 2.16";
  EXPECT_EQ(outcome("eager_batch_norm_layout", "aot_eager"), "unexplained");
  EXPECT_EQ(outcome("eager_autocast_cache", "aot_eager"), "eager-autocast-cache");
}

TEST_F(EagerCauses, DoNotHideAFaultOfTheNativeEngineInTheSameOp) {
  plant("instance_norm", "eps", 0.01);
  EXPECT_EQ(outcome("eager_batch_norm_layout"), "unexplained");
  plant("hardtanh", "max_val", 0.25);
  EXPECT_EQ(outcome("eager_gradient_at_nan"), "unexplained");
}

TEST_F(EagerCauses, AreShippedWithTheirDescriptions) {
  const KnownCauses known;
  for (const char* name : {"eager-batch-norm-layout", "eager-attention-nonfinite",
                           "eager-gradient-at-nan", "eager-autocast-cache"}) {
    EXPECT_THAT(known.tried(name).value().description, testing::HasSubstr("native engine"));
  }
}

}  // namespace
}  // namespace gradiff
