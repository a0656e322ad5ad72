#include <fmt/core.h>
#include <gtest/gtest.h>

#include "program/text/text.h"
#include "runtime/torch/real_torch.h"
#include "support/files.h"
#include "support/text.h"
#include "triage/confirm/judge.h"
#include "triage/report/repro.h"

namespace gradiff {
namespace {

TEST(Repro, OfAGradientThatIsOnlyRoundedToBfloat16ShowsItOnlyWhenCompiled) {
  const Program program =
      load_program(GRADIFF_SOURCE_DIR "/corpus/autocast/fp32_region_after_bf16_layers.prog");
  const Target target{.backend = "aot_eager"};
  TorchEngine engine(real_torch());
  const Judgement judgement = judge(engine, program, target);
  ASSERT_TRUE(std::holds_alternative<witness::Precision>(judgement.divergence.value().witness));

  const TemporaryFolder folder;
  const Path script = folder.path() / "repro.py";
  write_file(script, write_repro(program, target, {judgement}, {}));
  const auto prints = [&](int is_disabled, std::string_view text) {
    const std::string command =
        fmt::format("TORCHDYNAMO_DISABLE={} {} {} | grep -q {}", is_disabled,
                    shell_quote(real_torch().options().python), shell_quote(script.string()),
                    shell_quote(std::string(text)));
    return std::system(command.c_str()) == 0;
  };
  EXPECT_TRUE(prints(0, "w.grad is rounded to bfloat16: eager False, compiled True"));
  EXPECT_TRUE(prints(1, "eager False, compiled False"));
}

}  // namespace
}  // namespace gradiff
