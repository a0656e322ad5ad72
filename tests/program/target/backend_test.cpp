#include "program/target/backend.h"

#include <gmock/gmock.h>

#include "program/target/target.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using testing::ElementsAre;

std::vector<std::string_view> names_below(std::string_view backend) {
  return map_to_vector(simpler_backends(backend_named(backend)),
                       [](const Backend* each) { return each->name; });
}

TEST(Backend, ListsTheSimplerOnesFromTheSimplestUp) {
  EXPECT_THAT(names_below("inductor_triton"),
              ElementsAre("eager", "aot_eager", "aot_eager_decomp_partition", "inductor"));
  EXPECT_THAT(names_below("eager"), testing::IsEmpty());
  EXPECT_THAT(names_below("native"), testing::IsEmpty());
}

TEST(Backend, TakesAnUnknownNameForOneThatBuildsOnAotAutograd) {
  EXPECT_THAT(names_below("tvm"),
              ElementsAre("eager", "aot_eager", "aot_eager_decomp_partition", "aot_defaults"));
  EXPECT_TRUE(backend_named("tvm").is_third_party);
  EXPECT_FALSE(backend_named("aot_ts").is_third_party);
  EXPECT_EQ(name_in_torch("tvm"), "tvm");
  EXPECT_FALSE(backend_named("tvm").is_inductor);
}

TEST(Backend, HasAPassesOnlyRunOnlyIfItsRecordNamesOne) {
  EXPECT_EQ(passes_only_target({"inductor"}).value().backend, "inductor_passes");
  EXPECT_FALSE(passes_only_target({"inductor_triton"}));
}

}  // namespace
}  // namespace gradiff
