#include "triage/store/store.h"

#include <gmock/gmock.h>

#include "programs.h"
#include "support/error.h"
#include "triage/report/repro.h"
#include "triage/report/write_up.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

Case case_of(const Program& program) {
  const Explanation explanation{{Verdict::kDiverge, "it raises",
                                 Divergence{DivergenceKind::kException,
                                            {.type = Symptom::Type::kException, .detail = "Oops"}}},
                                "eager"};
  return {make_finding(program, {}, explanation, "2.14.1"), program,
          write_repro(program, {}, explanation, {})};
}

std::map<Path, std::string> files_under(const Path& folder) {
  std::map<Path, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file())
      files[entry.path().lexically_relative(folder)] = read_file(entry, SIZE_MAX);
  }
  return files;
}

class StoreTest : public testing::Test {
 protected:
  Store open(const std::string& name = "out") {
    return Store::create(folder.path() / name,
                         [this](const std::string& text) { warnings += text; });
  }

  TemporaryFolder folder;
  std::string warnings;
  Program large = parse(kFloat32Region);
  Program small = program_of("def f() compile {\ny = ones([2], f32)\n}\nf()");
  std::string id = case_of(small).finding.id;
};

TEST_F(StoreTest, KeepsTheSmallestCaseAndCountsEachHitOnce) {
  const Store store = open();
  EXPECT_TRUE(store.add(case_of(large), large));
  EXPECT_FALSE(store.add(case_of(small), small));
  EXPECT_FALSE(store.add(case_of(large), large));
  ASSERT_EQ(store.findings().size(), 1);
  EXPECT_EQ(store.findings()[0].hits, 2);
  EXPECT_EQ(load_program(store.folder_of(id) / "case.prog"), small);
}

TEST_F(StoreTest, KeepsSuspectsForTheNextRun) {
  const Store store = open();
  store.add_pending({large, "inductor", false});
  const std::vector<Suspect> pending = store.pending();
  ASSERT_EQ(pending.size(), 1);
  EXPECT_EQ(pending[0].backend, "inductor");
  EXPECT_FALSE(pending[0].is_new);
  store.remove_pending(pending[0]);
  EXPECT_TRUE(store.pending().empty());
}

TEST_F(StoreTest, KeepsLinesOnlyForTheirOwnPyTorch) {
  const std::string name = open().add_to_corpus({large, {{"torch/a.py", 1, 4}}}, "2.14.1");
  EXPECT_THAT(open().load_entry(name, "2.14.1")->lines,
              testing::ElementsAre(testing::Field(&SourceLine::id, 4)));
  EXPECT_THAT(open().load_entry(name, "2.9.1")->lines, testing::IsEmpty());
}

TEST_F(StoreTest, RefusesASecondCampaignAndANewerFolder) {
  const Descriptor claim = open().claim();
  EXPECT_THROW(open().claim(), InputError);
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

TEST_F(StoreTest, ReplacesNoFileOfANewerFormat) {
  const auto fill = [&](const Store& store, const Program& program, double seconds) {
    store.add(case_of(program), program);
    store.add_hit(id, large);
    store.add_mark(id, {"filed", "", 1});
    store.add_to_corpus({small, {{.id = 1}}}, "2.14.1");
    store.add_pending({small, "eager"});
    store.add_flaky({small, "eager"}, {large});
    store.save({"a", 0, seconds});
  };
  fill(open(), large, 1);
  for (const auto& [name, text] : files_under(open().folder())) {
    if (name == "campaign.json") continue;
    write_file(open().folder() / name,
               name.extension() == ".prog" ? "# A title\n\ngradiff 2\n@new" : R"({"format": 2})");
  }
  const auto newer = files_under(open().folder());
  fill(open(), small, 2);
  open().remove_pending({small, "eager"});
  fill(open("other"), small, 3);
  open().merge_from(open("other"));
  EXPECT_EQ(files_under(open().folder()), newer);
  EXPECT_THAT(warnings, HasSubstr("finding.json needs a newer gradiff"));
}

TEST_F(StoreTest, MergesToTheSameFolderInAnyOrderAndAnyNumberOfTimes) {
  const Store a = open("a");
  const Store b = open("b");
  a.add(case_of(large), large);
  a.add_mark(id, {"filed", "first", 1});
  a.save({"a", 0, 5, {.programs = 3}});
  b.add(case_of(small), small);
  b.add_hit(id, large);
  b.add_mark(id, {"fixed", "", 2});
  b.add_to_corpus({small}, "");
  for (const Store* source : {&a, &b}) open("ab").merge_from(*source);
  for (const Store* source : {&b, &a, &b, &a}) open("ba").merge_from(*source);

  EXPECT_EQ(files_under(folder.path() / "ab"), files_under(folder.path() / "ba"));
  const Finding merged = open("ab").find(id).value();
  EXPECT_EQ(std::tuple(merged.op_count, merged.hits, merged.state()), std::tuple(1, 2, "fixed"));
  EXPECT_EQ(open("ab").runs().at(0).counts.programs, 3);
}

TEST_F(StoreTest, OpensACampaignFolderOfEveryReleasedFormat) {
  std::filesystem::copy(GRADIFF_SOURCE_DIR "/tests/formats/1/campaign", folder.path() / "out",
                        std::filesystem::copy_options::recursive);
  const Store store = open();
  EXPECT_FALSE(store.findings().empty() || store.pending().empty() || store.runs().empty());
  ASSERT_FALSE(store.corpus_names().empty());
  for (const std::string& name : store.corpus_names())
    EXPECT_FALSE(store.load_entry(name, "2.14.1+cu130")->lines.empty());
  EXPECT_EQ(warnings, "");
}

}  // namespace
}  // namespace gradiff
