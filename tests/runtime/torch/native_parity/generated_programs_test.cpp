#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "fuzz/search/native_selection.h"
#include "generators/generate.h"
#include "generators/profile.h"
#include "program/build/builder.h"
#include "program/python/lifter.h"
#include "program/text/text.h"
#include "runtime/native/engine.h"
#include "runtime/paired_trial.h"
#include "runtime/torch/engine.h"
#include "runtime/torch/real_torch.h"
#include "runtime/torch/standalone.h"
#include "support/text.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

TEST(NativeEager, MatchesPyTorchEager) {
  TorchEngine torch(real_torch());
  NativeEngine native(Device::kCpu);
  const Selection selection = native_subset(Selection());
  int compared = 0;
  for (int index = 0; index < 500; ++index) {
    Rng rng = rng_for(4, index);
    const Program program = generate(selection, rng).program;
    PairedTrial trial(torch.prepare(program, {.reference = "torch"}), native.prepare(program, {}),
                      Side::kEager);
    const Observations eager = trial.run(Side::kEager);
    if (eager.failure()) continue;
    const Judgement judgement = judge(trial, eager, trial.run(Side::kCompiled));
    EXPECT_FALSE(judgement.diverges()) << judgement.reason << "\n" << print(program);
    compared += judgement.agrees() ? 1 : 0;
  }
  EXPECT_GE(compared, 400);
}

// Builds a program that applies only `op`, to inputs of one dtype, under CUDA's autocast.
std::optional<Program> under_autocast(const Op& op, DType input, DType lower, Rng& rng) {
  const Selection selection(Device::kCuda);
  Profile profile = draw_profile(selection, rng);
  profile.features.clear();
  profile.dtype = input;
  profile.grad_share = 0;
  profile.sizes = {2, 3, 4};
  Program program;
  Builder b(program, Checker(program, Device::kCuda, Strictness::kStrict), program.main, profile,
            rng);
  const bool drawn =
      b.attempt([&] { b.in_scope(make("autocast", {lower}), [&] { b.emit(b.draw(op)); }); }, 50);
  return drawn ? std::optional(program) : std::nullopt;
}

TEST(NativeEager, HasPyTorchsCudaAutocastPolicyForEveryCoreOp) {
  NativeEngine native(Device::kCpu);
  const Target on_cuda{.device = Device::kCuda};
  nlohmann::json cases = nlohmann::json::array();
  for (const Op* op : all_ops()) {
    if (!has_native_definition(*op)) continue;
    const size_t before = cases.size();
    Rng rng(hash64(op->name));
    for (int variant = 0; variant < 16; ++variant) {
      const auto program = under_autocast(*op, kFloats.list()[variant % 4],
                                          variant % 8 < 4 ? DType::kF16 : DType::kBF16, rng);
      if (!program) continue;
      const Observations ours = native.prepare(*program, on_cuda)->run(Side::kEager);
      if (ours.failure()) continue;
      nlohmann::json dtypes;
      for (const TensorObservation& tensor : ours.steps[0].tensors)
        dtypes[tensor.label] = "torch." + tensor.dtype;
      cases.push_back({{"source", lift_script(*program, on_cuda)}, {"dtypes", dtypes}});
    }
    EXPECT_GE(cases.size() - before, 4) << op->name;
  }
  const TemporaryFolder folder;
  write_file(folder.path() / "cases.json", cases.dump());
  const std::string command =
      join({shell_quote(real_torch().options().python),
            shell_quote(GRADIFF_SOURCE_DIR "/tests/runtime/torch/native_parity/cuda_policy.py"),
            shell_quote((folder.path() / "cases.json").string())},
           " ");
  EXPECT_EQ(std::system(command.c_str()), 0);
}

}  // namespace
}  // namespace gradiff
