#include "runtime/native/native_test.h"
#include "support/error.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

using NativeEngineTest = NativeTest;

TEST_F(NativeEngineTest, CanBeStoppedBetweenFloat64Runs) {
  NativeEngine stopping(Device::kCpu, [] { throw InputError("stop"); });
  EXPECT_THROW(judge(stopping, parse(kFloat32Region), {}), InputError);
}

TEST_F(NativeEngineTest, SaysWhatItDoesNotSupport) {
  const Judgement judgement = judge(engine, program_of(kInputs + "y = cumsum(x, 0)"), {});
  EXPECT_EQ(judgement.verdict, Verdict::kSkipped);
  EXPECT_THAT(judgement.reason, testing::HasSubstr("do not support cumsum"));
  EXPECT_GE(
      std::ranges::count_if(all_ops(), [](const Op* op) { return has_native_definition(*op); }),
      60);
  EXPECT_THROW(validate_native_settings({.settings = {{std::string(kPlantSetting), "typo"}}}),
               InputError);
}

}  // namespace
}  // namespace gradiff
