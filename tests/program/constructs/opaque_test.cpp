#include "program/constructs/values/opaque.h"

#include <gmock/gmock.h>

#include "generators/mutate.h"
#include "program/check/checker.h"
#include "program/python/lifter.h"
#include "programs.h"
#include "triage/identify/program_terms.h"
#include "triage/reduce/reducer.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

const std::string kOpaqueOps = R"(gradiff 1
x = tensor(f32, [8, 6], normal, seed=1, requires_grad)
c = tensor(f32, [8, 6], normal, seed=2)

def f(a) compile {
  h = tanh(a)
  q, r = torch.linalg.qr(h, mode="reduced") -> [f32[8, 6], f32[6, 6]]
  e = torch.special.erfcx(q) -> f32[8, 6]
  z = torch.ones([6], dtype=torch.float32, device=target.device) -> f32[6]
  torch.Tensor.clamp_max_(z, 0.5)
  only = torch.ops.aten.split.Tensor(e, 8) -> [f32[8, 6]]
  y = mul(only, z)
  return y
}

out = f(x)
backward(out, gradient=c)
)";

std::string error_in_statement(const std::string& statement) {
  try {
    check(program_of("x = tensor(f32, [3], normal)\n" + statement));
  } catch (const ProgramError& error) {
    return error.what();
  }
  return "";
}

TEST(OpaqueOp, PrintsAsItWasWrittenAndHasItsStatedTypes) {
  const Program program = parse(kOpaqueOps);
  EXPECT_EQ(print(program), kOpaqueOps);
  EXPECT_EQ(op_count(program), 7);
  const Checker finished = check(program, Device::kCpu, Strictness::kStrict);
  EXPECT_EQ(to_string(finished.tensor("out").type()), "f32[8, 6]");
  EXPECT_TRUE(finished.tensor("x").has_grad);
  EXPECT_THAT(signature_terms(program), testing::Contains("torch.special.erfcx"));
}

TEST(OpaqueOp, LiftsToTheCallThatItNames) {
  EXPECT_THAT(lift(parse(kOpaqueOps), {.device = Device::kCuda}).definitions, HasSubstr(R"(
    q, r = torch.linalg.qr(h, mode="reduced")
    e = torch.special.erfcx(q)
    z = torch.ones([6], dtype=torch.float32, device="cuda")
    torch.Tensor.clamp_max_(z, 0.5)
    only, = torch.ops.aten.split.Tensor(e, 8)
)"));
}

TEST(OpaqueOp, LeavesAResultThatIsNoTensorUnnamed) {
  const Program program = program_of(
      "x = tensor(f32, [3], normal)\na, b = torch.ops.aten.three(x) -> [f32[3], none, i64[]]\n");
  EXPECT_EQ(parse(print(program)), program);
  EXPECT_THAT(lift(program, {}).run, HasSubstr("a, _, b = torch.ops.aten.three(x)\n"));
}

TEST(OpaqueOp, SaysWhatIsWrongWithAStatement) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"y = torch.sin(x)", "expected '->' and the result's type"},
      {"y = torch.sin(x) -> f33[3]", "a type such as f32[4, 8]"},
      {"y = torch.sin(x) -> f32[1.5]", "sizes are integers"},
      {"y = torch.sin(x) -> f32[-1]", "sizes that are not negative"},
      {"y = torch.sin(x) -> f32[99999, 99999]", "past the limit"},
      {"y, z = torch.sin(x) -> f32[3]", "torch.sin: expected 1 name"},
      {"y = torch.sin(w) -> f32[3]", "a name that is defined here"},
      {"y = torch.sum(dim=0, x) -> f32[]", "by position before keywords"},
      {"y = torch.sum(x, dim=0, dim=0) -> f32[]", "dim only once"},
      {"y = torch.sum(x, lambda=0) -> f32[]", "a keyword that Python allows"},
      {"y = torch.sum(x, __debug__=0) -> f32[]", "a keyword that Python allows"},
      {"y = torch.Tensor.add_(x, 1) -> f32[3]", "works in place"},
      {"torch.zeros([3])", "or a tensor to write to"},
      {"a.b = sin(x)", "expected a name"},
      {"y = opaque(x)", "expected an op"}};
  for (const auto& [statement, message] : cases)
    EXPECT_THAT(error_in_statement(statement), HasSubstr(message)) << statement;
}

TEST(OpaqueOp, MayOnlyComputeWithTensors) {
  for (const std::string callable : {"os.system",
                                     "torch.os.system",
                                     "torch.hub.load",
                                     "torch.load",
                                     "torch.save",
                                     "torch.from_file",
                                     "torch.ops.aten.from_file.default",
                                     "torch.ops.load_library",
                                     "torch.ops.aten.add.__call__",
                                     "torch._import_dotted_name",
                                     "torch.PyTorchFileWriter",
                                     "torch.set_default_dtype",
                                     "torch.ops.inductor._reinterpret_tensor",
                                     "torch.ops.prim.Print",
                                     "torch.ops.higher_order.wrap",
                                     "torch.Tensor.data_ptr",
                                     "torch.Tensor.map_",
                                     "torch.Tensor.untyped_storage",
                                     "torch.get_device_module",
                                     "torch.Tensor.register_hook"}) {
    EXPECT_THAT(error_in_statement("y = " + callable + "(x) -> f32[3]"),
                testing::StartsWith(callable + ": expected"));
  }
  EXPECT_THAT(error_in_statement("y = torch.sin(\"../file\") -> f32[3]"), HasSubstr("text of"));
  EXPECT_THAT(error_in_statement("y = torch.sin(torch.load) -> f32[3]"), HasSubstr("a dtype"));
  EXPECT_EQ(error_in_statement("y = torch.einsum(\"...i,i->...\", x, x) -> f32[]"), "");
}

TEST(OpaqueOp, IsMutatedWithoutInvalidatingItsStatedTypes) {
  const Program parent = parse(kOpaqueOps);
  const std::set<std::string> known = opaque_call_types(parent, Device::kCpu);
  int with_another_number = 0;
  int without_erfcx = 0;
  for (int seed = 0; seed < 200; ++seed) {
    Rng rng(seed);
    const Program child = mutate(parent, Selection(), rng).value();
    EXPECT_THAT(opaque_call_types(child, Device::kCpu), testing::IsSubsetOf(known));
    const std::string text = print(child);
    const size_t write = text.find("clamp_max_");
    with_another_number +=
        write != std::string::npos && text.find(", 0.5)", write) == std::string::npos ? 1 : 0;
    without_erfcx += uses(child, "torch.special.erfcx") ? 0 : 1;
  }
  EXPECT_GT(with_another_number, 0);
  EXPECT_GT(without_erfcx, 0);
}

TEST(OpaqueOp, GetsANumberArgumentInlinedByReduction) {
  const Program program = program_of(R"(x = tensor(f32, [3], normal)
def f(a, n) compile {
  y = torch.special.xlog1py(a, n) -> f32[3]
  return y
}
out = f(x, 0.5)
)");
  const StillFails has_number = [](const Program& p) {
    return uses(p, Trait::kCompiles) && uses(p, "torch.special.xlog1py") &&
           print(p).find("0.5)") != std::string::npos;
  };
  EXPECT_THAT(signature_terms(reduce(program, Device::kCpu, {has_number}).program),
              testing::ElementsAre("torch.special.xlog1py"));
}

TEST(OpaqueOp, IsReducedAndItsTypeShrinksWithItsOperand) {
  const StillFails has_erfcx = [](const Program& p) { return uses(p, "torch.special.erfcx"); };
  const Program reduced = reduce(parse(kOpaqueOps), Device::kCpu, {has_erfcx}).program;
  EXPECT_EQ(op_count(reduced), 1) << print(reduced);
  EXPECT_THAT(opaque_call_types(reduced, Device::kCpu),
              testing::ElementsAre("torch.special.erfcx(f32[2]) -> f32[2] under no autocast"));
}

}  // namespace
}  // namespace gradiff
