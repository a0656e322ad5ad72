#include "generators/generate.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <regex>

#include "generators/inductor/settings.h"
#include "generators/rejected.h"
#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/language/compilation.h"
#include "program/python/lifter.h"
#include "program/text/text.h"
#include "programs.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

std::vector<Program> inductor_programs(std::string_view features, int count,
                                       const InstalledCompiler* installed = nullptr) {
  Selection selection;
  selection.select_features(features);
  selection.aim_at({"inductor"}, installed);
  std::vector<Program> programs;
  for (int i = 0; i < count; ++i) {
    Rng rng = rng_for(3, i);
    programs.push_back(generate(selection, rng).program);
    EXPECT_EQ(print(parse(print(programs.back()))), print(programs.back()));
  }
  return programs;
}

TEST(InductorPrograms, ShareOperandsFarMoreOftenThanChains) {
  const auto count_shared = [](std::string_view features) {
    return std::ranges::count_if(inductor_programs(features, 100), [](const Program& program) {
      return std::ranges::any_of(count_uses(program), [](auto& uses) { return uses.second >= 4; });
    });
  };
  EXPECT_GT(count_shared("shared_operands"), 2 * count_shared("layout"));
}

TEST(InductorPrograms, ReachMillionsOfElementsWithSeveralThreads) {
  const auto is_huge_and_parallel = [](const Program& program) {
    const Checker checker = check(program);
    const auto is_huge = [](const Tensor& tensor) { return tensor.numel() > 1'000'000; };
    return std::ranges::any_of(checker.facts().tensors, is_huge) &&
           lift(program, {}).definitions.find("set_num_threads") != std::string::npos;
  };
  EXPECT_TRUE(
      std::ranges::any_of(inductor_programs("large_sizes,config", 300), is_huge_and_parallel));
}

TEST(InductorPrograms, NeverTrainOrWriteWithFrozenWeights) {
  int frozen = 0;
  for (const Program& program : inductor_programs("freezing=5", 100)) {
    if (!compilation_of(program).freezes_weights) continue;
    ++frozen;
    EXPECT_FALSE(uses(program, Trait::kInPlace) || uses(program, Trait::kDifferentiates));
  }
  EXPECT_GT(frozen, 20);
}

TEST(InductorPrograms, UseOnlyHarmlessSettingsThatTheInstalledPyTorchHas) {
  const std::string config = "torch._inductor.config.";
  const InstalledCompiler installed{{{config + "brand_new_fusion", false},
                                     {config + "max_fusion_size", 64},
                                     {config + "use_fast_math", false},
                                     {config + "triton.spill_threshold", 16}}};
  EXPECT_THAT(
      harmless_settings(installed, false),
      testing::ElementsAre("brand_new_fusion=True", "max_fusion_size=2", "max_fusion_size=256"));
  std::string all;
  for (const Program& program : inductor_programs("config", 100, &installed))
    all += lift(program, {}).definitions;
  EXPECT_THAT(all, HasSubstr("config.brand_new_fusion = True"));
  for (const char* missing : {"simdlen", "epilogue_fusion", "memory_planning"})
    EXPECT_THAT(all, testing::Not(HasSubstr(missing)));
}

TEST(InductorPrograms, FollowAPatternThatGradiffHasNeverSeen) {
  const Pattern pattern{
      .name = "erf_of_half",
      .steps = {{"a", "aten.mul.Tensor", {{"self", Ref{"input"}}, {"other", 0.375}}},
                {"b", "aten.erf.default", {{"self", Ref{"a"}}}},
                {"c", "aten.sub.Tensor", {{"self", Ref{"b"}}, {"other", Ref{"input"}}}}}};
  const InstalledCompiler installed{.patterns = {pattern}};
  int with_factor = 0;
  int without_factor = 0;
  for (const Program& program : inductor_programs("near_miss", 200, &installed)) {
    if (!uses(program, "erf") || !uses(program, "sub")) continue;
    ++(print(program).find("0.375") != std::string::npos ? with_factor : without_factor);
  }
  EXPECT_GT(with_factor, 30);
  EXPECT_GT(without_factor, 5);
}

TEST(InductorPrograms, CutAndJoinATensorWithAnOptionalPassTurnedOn) {
  const InstalledCompiler installed{.pre_grad_passes = {"brand_new_pass"}};
  const auto cuts_and_joins = [](const Program& program) {
    return (uses(program, "split") || uses(program, "unbind")) &&
           (uses(program, "cat") || uses(program, "stack")) &&
           print(program).find("pre_grad_pass=brand_new_pass") != std::string::npos;
  };
  EXPECT_GT(std::ranges::count_if(inductor_programs("near_miss", 400, &installed), cuts_and_joins),
            5);
}

TEST(RejectedPrograms, HaveBadIndicesOnlyOnTheCpu) {
  const auto count_bad_indices = [](Device device) {
    Selection selection(device);
    selection.select_ops("gather");
    Rng rng(1);
    int count = 0;
    for (int i = 0; i < 200; ++i) {
      const Program program = generate_rejected(selection, rng).value_or(Program());
      count += std::ranges::any_of(program.declarations, [](const Statement& input) {
        return input["dtype"] == DType::kI64 && input["high"] == input["shift"];
      });
    }
    return count;
  };
  EXPECT_GT(count_bad_indices(Device::kCpu), 0);
  EXPECT_EQ(count_bad_indices(Device::kCuda), 0);
}

TEST(RejectedPrograms, HaveLargeScalarsButNoSizeThatWouldFillTheMemory) {
  const auto count_large = [](const std::string& ops) {
    static const std::regex large(R"(torch\..*\b\d{3}\b)");
    Selection selection;
    selection.select_ops(ops);
    Rng rng(1);
    int count = 0;
    for (int i = 0; i < 2000; ++i) {
      const Program program = generate_rejected(selection, rng).value_or(Program());
      count += std::regex_search(print(program), large);
    }
    return count;
  };
  EXPECT_EQ(count_large("conv3d,conv_transpose3d"), 0);
  EXPECT_GT(count_large("masked_fill,clamp"), 0);
}

TEST(Selection, TakesATensNames) {
  Selection selection;
  selection.select_ops(
      "aten.convolution.default,aten::native_layer_norm=3,-torch.ops.aten.conv1d,_softmax");
  EXPECT_EQ(selection.weight(op_named("conv2d")), 1);
  EXPECT_EQ(selection.weight(op_named("layer_norm")), 3);
  EXPECT_EQ(selection.weight(op_named("softmax")), 1);
  EXPECT_EQ(selection.weight(op_named("conv1d")), 0);
  EXPECT_EQ(selection.weight(op_named("relu")), 0);
}

TEST(Config, RefusesASettingThatIsUnsafeOrIsNoPython) {
  for (const char* text : {"cpp.cxx=/bin/sh", "trace.enabled=True", "no value", "native.fault=x",
                           "if=1", "cpp.simdlen=007", "cpp.threads=100000"})
    EXPECT_THROW(check(program_of("config(setting=\"" + std::string(text) + "\")")), InputError)
        << text;
}

}  // namespace
}  // namespace gradiff
