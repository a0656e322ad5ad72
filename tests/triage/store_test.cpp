#include "triage/store.h"

#include <gmock/gmock.h>

#include "programs.h"
#include "support/error.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

Case case_of(const Program& program, const std::string& reason = "it raises") {
  const Explanation explanation{
      {Verdict::kDiverge, reason, Divergence{DivergenceKind::kException, "Oops"}}, "eager"};
  return {make_finding(program, {}, explanation, "2.14.1"), program,
          write_repro(program, {}, explanation, {})};
}

class StoreTest : public testing::Test {
 protected:
  Store open() {
    return {folder.path() / "out", [this](const std::string& text) { warnings += text; }};
  }

  TemporaryFolder folder;
  std::string warnings;
  Program large = parse(kIsland);
  Program small = program_of("def f() compile {\ny = ones([2], f32)\n}\nf()");
};

TEST_F(StoreTest, KeepsTheSmallestCaseAndCountsEachHitOnce) {
  {
    Store store = open();
    EXPECT_TRUE(store.add(case_of(large), large));
    EXPECT_FALSE(store.add(case_of(small), small));
    EXPECT_FALSE(store.add(case_of(large), large));
  }
  const Store reopened = open();
  ASSERT_EQ(reopened.findings().size(), 1);
  EXPECT_EQ(reopened.findings()[0].hits, 2);
  EXPECT_EQ(load_program(reopened.folder_of(reopened.findings()[0]) / "case.prog"), small);
}

TEST_F(StoreTest, KeepsSuspectsForTheNextRun) {
  open().add_pending({large, "inductor"});
  const Store store = open();
  const std::vector<Suspect> pending = store.pending();
  ASSERT_EQ(pending.size(), 1);
  EXPECT_EQ(pending[0].backend, "inductor");
  store.remove_pending(pending[0]);
  EXPECT_TRUE(store.pending().empty());
}

TEST_F(StoreTest, RefusesASecondCampaignAndANewerFolder) {
  {
    const Store first = open();
    EXPECT_THROW(open(), InputError);
  }
  write_file(folder.path() / "out/campaign.json", R"({"format": 2})");
  EXPECT_THROW(open(), InputError);
}

TEST_F(StoreTest, NamesADamagedFindingAndLeavesItAlone) {
  open().add(case_of(small), small);
  const Path damaged = folder.path() / "out/findings/abc/finding.json";
  write_file(damaged, "{");
  EXPECT_EQ(open().findings().size(), 1);
  EXPECT_THAT(warnings, HasSubstr("abc/finding.json is damaged"));
  EXPECT_EQ(read_file(damaged, 10), "{");
}

TEST_F(StoreTest, OpensACampaignFolderOfEveryReleasedFormat) {
  std::filesystem::copy(GRADIFF_SOURCE_DIR "/tests/formats/1/campaign", folder.path() / "out",
                        std::filesystem::copy_options::recursive);
  const Store store = open();
  EXPECT_FALSE(store.findings().empty() || store.corpus().empty() || store.pending().empty());
  EXPECT_EQ(warnings, "");
}

TEST_F(StoreTest, KeepsAnExceptionsTextInsideTheDocstring) {
  EXPECT_THAT(case_of(small, R"(""" + evil() + """ \N)").repro,
              testing::StartsWith(R"("""\"\"\" + evil() + \"\"\" \\N.)"));
}

}  // namespace
}  // namespace gradiff
