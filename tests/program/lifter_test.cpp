#include "program/lifter.h"

#include <gmock/gmock.h>

#include "program/python_names.h"
#include "programs.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

TEST(Lifter, WritesPythonAsAPersonWould) {
  const Lifted lifted = lift(parse(kIsland), {"inductor"}, {{"w.grad"}});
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
    return {"w.grad": w.grad}
)"));
}

TEST(Lifter, NamesTheDeviceThatTheProgramDoesNot) {
  const std::string script = lift_script(parse(kIsland), {"eager", Device::kCuda});
  EXPECT_THAT(script, HasSubstr(R"(.to("cuda", torch.bfloat16))"));
  EXPECT_THAT(script, testing::Not(HasSubstr("cpu")));
}

TEST(Lifter, KeepsUsersNamesApartFromPythonsAndFromEachOther) {
  EXPECT_EQ(python_name("lambda"), "lambda_");
  EXPECT_EQ(python_name("lambda_"), "lambda__");
  EXPECT_EQ(python_name("torch"), "torch_");
  EXPECT_EQ(python_name("weights"), "weights");
}

TEST(Lifter, QuotesABackendsName) {
  EXPECT_THAT(lift_script(parse(kIsland), {"a\"b"}), HasSubstr(R"(backend="a\"b")"));
}

}  // namespace
}  // namespace gradiff
