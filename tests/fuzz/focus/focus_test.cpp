#include "fuzz/focus/focus.h"

#include <gmock/gmock.h>

#include "programs.h"
#include "support/containers.h"
#include "support/error.h"

namespace gradiff {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

const std::string kFile = "torch/_inductor/memory_planning.py";

class FocusTest : public testing::Test {
 protected:
  FocusTest() : source_{folder_.path(), {{kFile, 2, 102}, {kFile, 3, 103}, {kFile, 4, 104}}} {
    write_file(folder_.path() / kFile, "def f(x):\n  a = aten.erf.default\n  b = 2\n  c = 3\n");
  }

  std::vector<FocusPart> diff(const std::string& text) const {
    write_file(folder_.path() / "my.diff", text);
    return read_focus(folder_.path() / "my.diff");
  }

  TemporaryFolder folder_;
  SourceListing source_;
};

TEST(FocusPath, MayBeWrittenAsPeopleHaveIt) {
  for (const char* path : {"torch/_inductor/ir.py", "_inductor/ir.py", "./torch/_inductor/ir.py",
                           "/home/torch/pytorch/torch/_inductor/ir.py"})
    EXPECT_EQ(path_in_torch(path), "torch/_inductor/ir.py");
  EXPECT_EQ(path_in_torch("../../etc/passwd"), "torch/etc/passwd");
}

TEST_F(FocusTest, TakesADiffsAddedLinesAndThoseThatFollowARemoval) {
  const std::vector<FocusPart> parts = diff(
      "--- a/test/test_it.py\r\n+++ b/test/test_it.py\r\n@@ -1 +1 @@\r\n-old\r\n+new\r\n"
      "--- a/" +
      kFile + "\r\n+++ b/" + kFile +
      "\r\n@@ -1,4 +1,4 @@\r\n def f(x):\r\n"
      "+  a = aten.erf.default\r\n   b = 2\r\n-  gone = 0\r\n   c = 3\r\n");
  ASSERT_EQ(parts.size(), 1);
  EXPECT_THAT(parts[0].changed_lines,
              ElementsAre(Pair(2, "  a = aten.erf.default"), Pair(4, "  c = 3")));
  const auto id = [](const SourceLine& line) { return line.id; };
  EXPECT_THAT(map_to_vector(Focus(parts, source_).lines(), id), ElementsAre(102, 104));
}

TEST_F(FocusTest, RefusesWhatTheInstalledPyTorchLacks) {
  EXPECT_THAT([&] { Focus(read_focus("torch/_inductor/nothing.py"), source_); },
              ThrowsMessage<InputError>(HasSubstr("has no torch/_inductor/nothing.py")));
  EXPECT_THAT(
      [&] { Focus(diff("+++ b/" + kFile + "\n@@ -3 +3 @@\n-  b = 2\n+  b = 5\n"), source_); },
      ThrowsMessage<InputError>(HasSubstr("apply the diff")));
  EXPECT_THROW(diff("not a diff"), InputError);
}

TEST_F(FocusTest, FavoursWhatTheFileMentionsOrIsNamedAfter) {
  const InstalledCompiler installed;
  Selection selection;
  selection.aim_at({"inductor"}, &installed);
  Focus(read_focus("torch/_inductor"), source_).steer(selection);
  EXPECT_GT(selection.weight(op_named("erf")), selection.weight(op_named("tanh")));
  EXPECT_GT(selection.choice_weight("memory_planning"), selection.choice_weight("cpp_wrapper"));
}

TEST_F(FocusTest, MutatesOnlyProgramsThatReachIt) {
  const Program inside = program_of("x = tensor(f32, [2], normal)");
  Focus focus(read_focus(kFile), source_);
  Rng rng(1);
  EXPECT_EQ(focus.record({}, {{"torch/_dynamo/guards.py", 9, 9}}, true), 0);
  EXPECT_EQ(focus.draw_parent(rng), nullptr);
  EXPECT_EQ(focus.record(inside, {source_.lines[0], source_.lines[1]}, true), 2);
  EXPECT_EQ(*focus.draw_parent(rng), inside);
}

}  // namespace
}  // namespace gradiff
