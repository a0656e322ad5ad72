#include <gmock/gmock.h>

#include <algorithm>

#include "program/target/expectation.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/identify/cause_files.h"
#include "triage/identify/known_causes.h"

namespace gradiff {
namespace {

using testing::ElementsAre;

const std::string kEntryText = R"(# A title
# on two lines
#
# A description.
#
# effect: wrong gradient
# backend: inductor
# uses: avg_pool*|max_pool2d, bf16
# blame: lowerings: aten.sum.default
# seen_in: 2.14.1, 2.16.0
gradiff 1
# uses: a comment of the program
)";

TEST(CatalogueEntry, IsReadFromTheOpeningComment) {
  const KnownCause known = read_catalogue_entry(kEntryText, "folder/my_bug.prog").known;
  EXPECT_EQ(known.cause.name, "my-bug");
  EXPECT_EQ(known.cause.title, "A title on two lines");
  EXPECT_EQ(known.cause.description, "A description.");
  EXPECT_THAT(known.cause.seen_in, ElementsAre("2.14.1", "2.16.0"));
  EXPECT_THAT(known.cure.skipped_parts, ElementsAre("lowerings: aten.sum.default"));

  const Judgement gradient{Verdict::kDiverge, "", Divergence{DivergenceKind::kGradient}};
  const Judgement state{Verdict::kDiverge, "", Divergence{DivergenceKind::kState}};
  EXPECT_TRUE(known.pattern.fits(gradient, {"avg_pool1d", "bf16"}));
  EXPECT_TRUE(known.pattern.fits(gradient, {"max_pool2d", "bf16"}));
  EXPECT_FALSE(known.pattern.fits(gradient, {"avg_pool1d"}));
  EXPECT_FALSE(known.pattern.fits(state, {"avg_pool1d", "bf16"}));
}

TEST(CatalogueEntry, OfAGradientCoversValuesOnlyIfItHasACure) {
  const auto kinds = [](const std::string& cure) {
    const std::string text =
        "# A title\n#\n# effect: wrong gradient\n# backend: inductor\n# uses: sum\n" + cure +
        "gradiff 1\n";
    return read_catalogue_entry(text, "bug.prog").known.pattern.kinds;
  };
  EXPECT_THAT(kinds(""), ElementsAre("gradient"));
  EXPECT_THAT(kinds("# blame: lowerings: aten.sum.default\n"), ElementsAre("gradient", "value"));
}

TEST(CatalogueEntry, MayBeSavedAndTypedInAnyWay) {
  const std::string typed =
      "\xef\xbb\xbf\r\n" + replace_all(replace_all(kEntryText, "\n", " \r\n\r\n"), "# ", "\t#");
  const KnownCause known = read_catalogue_entry(typed, "a.prog").known;
  EXPECT_EQ(known.cause.title, "A title on two lines");
  EXPECT_THAT(known.pattern.uses, ElementsAre("avg_pool*|max_pool2d", "bf16"));
}

TEST(CatalogueEntry, IsRefusedWithTheCause) {
  const auto refusal = [](std::string_view from, std::string_view to) -> std::string {
    try {
      read_catalogue_entry(replace_all(kEntryText, from, to), "a.prog");
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(refusal("# uses: avg", "# usse: avg"),
            "a.prog: there is no field 'usse'; did you mean 'uses'?");
  EXPECT_THAT(refusal("wrong gradient", "wrong gradients"), testing::HasSubstr("no effect"));
  EXPECT_EQ(refusal("# backend: inductor\n", ""), "a.prog: expected the field backend");
  EXPECT_THAT(refusal("lowerings: aten.sum.default", "setting: freezing"),
              testing::HasSubstr("name a setting in uses or cured_by"));
  EXPECT_EQ(refusal("lowerings:", "lowering:"),
            "a.prog: the compiler has no part 'lowering: aten.sum.default'; did you mean "
            "'lowerings: aten.sum.default'?");
  EXPECT_THAT(refusal("lowerings: aten.sum.default", "codegen: C++ vectorisation"),
              testing::HasSubstr("did you mean 'codegen: C++ vectorization'?"));
  EXPECT_EQ(refusal("# seen_in:", "# same_as: other\n# since: 2.9\n# seen_in:"),
            "a.prog: since belongs in the entry that same_as names");
  EXPECT_THAT(refusal("#\n", ""), testing::HasSubstr("expected an opening comment with a title"));
}

TEST(CatalogueEntry, MayGiveAnotherFormOfACause) {
  const TemporaryFolder folder;
  write_file(folder.path() / "form.prog",
             "# A title\n#\n# same_as: complex-pinv\n# effect: exception\n# backend: eager\n"
             "# message: Oops\ngradiff 1\n");
  KnownCauses known;
  known.add_file(folder.path() / "form.prog");
  const KnownCause& entry = known.named("complex-pinv");
  EXPECT_EQ(entry.repros.back().file, "form.prog");
  EXPECT_THAT(entry.other_forms.back().pattern.kinds, testing::Contains("exception"));
  known.remove("complex-pinv");
  EXPECT_THROW(known.add_file(folder.path() / "form.prog"), InputError);
}

TEST(Catalogue, HasEveryCauseThatWasReleased) {
  const KnownCauses known;
  for (const char* name :
       {"backward-autocast-assumption", "double-backward", "donated-buffers", "one-node-a-graph",
        "manual-autocast", "zeros-for-none", "hook-gets-none", "late-module-hook",
        "stale-captured-tensor", "state-after-error", "detached-alias-write",
        "reentrant-checkpoint", "checkpoint-rng-state", "dtype-that-eager-lacks",
        "eager-batch-norm-layout", "eager-attention-nonfinite", "eager-gradient-at-nan",
        "eager-autocast-cache"})
    EXPECT_NE(known.find(name), nullptr) << name;
}

TEST(Catalogue, HasEachFileOnceAndExpectsItsOwnCauseWhereItWasSeen) {
  const KnownCauses known;
  size_t files = 0;
  for (const KnownCause& each : known.all()) {
    SCOPED_TRACE(each.cause.name);
    files += each.repros.size();
    ASSERT_FALSE(each.cause.seen_in.empty());
    for (const Repro& repro : each.repros) {
      const Expectation expected =
          expectation_for(parse(repro.text), {each.backend}, each.cause.seen_in.back());
      if (expected.verdict != "diverge") continue;
      EXPECT_EQ(expected.cause, each.cause.name);
    }
  }
  EXPECT_EQ(files, list_folder(GRADIFF_SOURCE_DIR "/corpus/findings").size());
}

}  // namespace
}  // namespace gradiff
