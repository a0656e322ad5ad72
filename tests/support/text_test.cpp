#include "support/text.h"

#include <gtest/gtest.h>

#include "support/error.h"
#include "support/files.h"
#include "support/rng.h"

namespace gradiff {
namespace {

TEST(Quoting, KeepsTextAsText) {
  EXPECT_EQ(shell_quote("plain/path-1.py"), "plain/path-1.py");
  EXPECT_EQ(shell_quote("it's $(here)"), R"('it'\''s $(here)')");
  EXPECT_EQ(python_quote("a\"b\\c\n"), R"("a\"b\\c\x0a")");
  EXPECT_EQ(printable("red\x1b[31m"), "red [31m");
}

TEST(Quoting, GivesXmlOnlyCharactersThatItAllows) {
  EXPECT_EQ(xml_escape("<é€😀>\x01"), "&#60;é€😀&#62; ");
  EXPECT_EQ(xml_escape("caf\xe9.prog"), R"(caf\xe9.prog)");
  // Cut short, overlong, a surrogate, a noncharacter, and past the last code point.
  EXPECT_EQ(xml_escape("\xe2\x82"), R"(\xe2\x82)");
  EXPECT_EQ(xml_escape("\xc0\xbc"), R"(\xc0\xbc)");
  EXPECT_EQ(xml_escape("\xed\xa0\x80"), R"(\xed\xa0\x80)");
  EXPECT_EQ(xml_escape("\xef\xbf\xbf"), R"(\xef\xbf\xbf)");
  EXPECT_EQ(xml_escape("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");
}

TEST(Suggestion, NamesOnlyACloseCandidate) {
  EXPECT_EQ(suggestion("matmull", {"mm", "matmul"}), "; did you mean 'matmul'?");
  EXPECT_EQ(suggestion("zebra", {"mm", "matmul"}), "");
}

// Stored corpora and findings are named by it.
TEST(ContentName, NeverChanges) { EXPECT_EQ(content_name(""), "ef46db3751d8"); }

TEST(Rng, IsSplitMix64) { EXPECT_EQ(Rng(0).next(), 0xe220a8397b1dcdafU); }

TEST(Rng, NeverDrawsAZeroWeight) {
  Rng rng(1);
  for (int i = 0; i < 1000; ++i) EXPECT_EQ(rng.weighted({0, 2, 0, 1, 0}) % 2, 1);
}

TEST(Files, AreWrittenWholeAndReadWithinALimit) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "new folder" / "é.txt";
  write_file(path, "hello");
  EXPECT_EQ(read_file(path, 5), "hello");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}), 1);
  EXPECT_THROW(read_file(path, 4), InputError);
  EXPECT_THROW(write_file(path / "below a file", ""), EnvironmentError);
}

}  // namespace
}  // namespace gradiff
