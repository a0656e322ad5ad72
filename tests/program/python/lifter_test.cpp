#include "program/python/lifter.h"

#include <gmock/gmock.h>

#include "program/python/python_names.h"
#include "programs.h"
#include "runtime/torch/standalone.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

TEST(Lifter, WritesPythonAsAPersonWould) {
  const Lifted lifted = lift(parse(kFloat32Region), {"inductor"}, {{"w.grad"}});
  EXPECT_THAT(lifted.definitions, testing::EndsWith(R"(
@torch.compile(backend="inductor")
def project(x, m):
    with torch.autocast("cpu", enabled=False):
        a = x.to(torch.float32)
        y = F.linear(a, m)
    return y
)"));
  EXPECT_THAT(lifted.run, testing::EndsWith(R"(def run():
    h = normal(1, [4, 64]).to(torch.bfloat16).requires_grad_()
    w = normal(2, [64, 64]).to(torch.float32).requires_grad_()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = project(h, w)
    loss = torch.sum(out)
    loss.backward()
    return w.grad
)"));
}

TEST(Lifter, NamesTheDeviceThatTheProgramDoesNot) {
  const std::string script = lift_script(parse(kFloat32Region), {"eager", Device::kCuda});
  EXPECT_THAT(script, HasSubstr(R"(.to("cuda", torch.bfloat16))"));
  EXPECT_THAT(script, testing::Not(HasSubstr("cpu")));
}

TEST(Lifter, WaitsForAGpuAndKeepsTheOutputsOfCudaGraphsAlive) {
  const std::string run =
      lift(parse(kFloat32Region), {"inductor", Device::kCuda, "reduce-overhead"}).run;
  EXPECT_THAT(run,
              HasSubstr("loss.backward()\n    torch.get_device_module(\"cuda\").synchronize()"));
  EXPECT_LT(run.find("cudagraph_mark_step_begin()"), run.find("project(h, w)"));
  EXPECT_THAT(lift(parse(kFloat32Region), {"inductor"}).run,
              testing::Not(HasSubstr("synchronize")));
}

TEST(Lifter, RunsOftenEnoughForCudaGraphsToReplay) {
  const auto run_on = [](const Target& target) { return lift(parse(kFloat32Region), target).run; };
  const auto repeats = testing::EndsWith("    _step()\n    _step()\n    return _step()\n");
  EXPECT_THAT(run_on({"inductor", Device::kCuda, "reduce-overhead"}), repeats);
  EXPECT_THAT(run_on({"inductor", Device::kCuda, "max-autotune"}), repeats);
  EXPECT_THAT(run_on({"cudagraphs", Device::kCuda}), repeats);
  EXPECT_THAT(run_on({"inductor", Device::kCuda}), testing::Not(repeats));
  EXPECT_THAT(run_on({"inductor", Device::kCpu, "reduce-overhead"}), testing::Not(repeats));
}

TEST(Lifter, LeavesTheDeviceOpenInAScriptForTritonsInterpreter) {
  const std::string script = lift_script(parse(kFloat32Region), {"inductor_triton"});
  const std::string start = script.substr(0, script.find("def main():"));
  EXPECT_THAT(start, HasSubstr(R"(device = "cuda" if torch.cuda.is_available() else "cpu")"));
  EXPECT_THAT(start, HasSubstr(R"(@torch.compile(backend="inductor"))"));
  EXPECT_THAT(start, HasSubstr("torch.autocast(device, dtype=torch.bfloat16)"));
  EXPECT_THAT(start, HasSubstr(".to(device, torch.bfloat16)"));
}

TEST(Lifter, KeepsUsersNamesApartFromPythonsAndFromEachOther) {
  EXPECT_EQ(python_name("lambda"), "lambda_");
  EXPECT_EQ(python_name("lambda_"), "lambda__");
  EXPECT_EQ(python_name("torch"), "torch_");
  EXPECT_EQ(python_name("weights"), "weights");
}

TEST(Lifter, QuotesABackendsName) {
  EXPECT_THAT(lift_script(parse(kFloat32Region), {"a\"b"}), HasSubstr(R"(backend="a\"b")"));
}

}  // namespace
}  // namespace gradiff
