#include "fuzz/corpus.h"

#include <gmock/gmock.h>

#include "fuzz/feedback/domains.h"
#include "programs.h"
#include "support/text.h"

namespace gradiff {
namespace {

const SourceLine kSeventh{"torch/amp/a.py", 1, 7};
const SourceLine kEighth{"torch/amp/a.py", 2, 8};

class CorpusTest : public testing::Test {
 protected:
  TemporaryFolder folder;
  Store store =
      Store::create(folder.path() / "out", [](const std::string& text) { FAIL() << text; });
  Corpus corpus{store, Device::kCpu, "2.9"};
  Program program = parse(kFloat32Region);
};

TEST_F(CorpusTest, StoresAProgramOnlyIfItShowsANewSignal) {
  const Program reseeded = parse(replace_all(kFloat32Region, "seed=1", "seed=9"));
  corpus.add(program, {kSeventh});
  EXPECT_THAT(corpus.add(reseeded, {kSeventh}).new_signals, testing::IsEmpty());
  EXPECT_EQ(store.corpus_names().size(), 1);
  EXPECT_EQ(corpus.add(reseeded, {kSeventh, kEighth}).new_signals, signals_of_lines({kEighth}));
  EXPECT_EQ(store.corpus_names().size(), 2);
  EXPECT_FALSE(corpus.add_if_imported(program, print(program)));
}

TEST_F(CorpusTest, AnImportRestoresLinesOnlyForTheSamePyTorch) {
  corpus.add(program, {kSeventh, kEighth});
  const auto lines_restored = [&](const std::string& torch_version) {
    Corpus resumed(store, Device::kCpu, torch_version);
    resumed.import_stored();
    const std::string text = resumed.take_queued();
    return lines_among(resumed.add_if_imported(parse(text), text).value().new_signals);
  };
  EXPECT_THAT(lines_restored("2.9"), testing::ElementsAre(7, 8));
  EXPECT_THAT(lines_restored("2.10"), testing::IsEmpty());
}

TEST_F(CorpusTest, DoesNotImportItsOwnPrograms) {
  corpus.add(program, {});
  corpus.import_stored();
  EXPECT_FALSE(corpus.has_queued());
}

}  // namespace
}  // namespace gradiff
