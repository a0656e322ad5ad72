#include "support/text.h"

#include <gtest/gtest.h>

namespace gradiff {
namespace {

using std::string_view_literals::operator""sv;

TEST(Quoting, KeepsTextAsText) {
  EXPECT_EQ(shell_quote("plain/path-1.py"), "plain/path-1.py");
  EXPECT_EQ(shell_quote("it's $(here)"), R"('it'\''s $(here)')");
  EXPECT_EQ(python_quote("a\"b\\c\n"), R"("a\"b\\c\x0a")");
  EXPECT_EQ(printable("red\x1b[31m"), "red [31m");
}

TEST(Quoting, GivesXmlOnlyCharactersThatItAllows) {
  EXPECT_EQ(xml_escape("<é€😀>\x01"), "&#60;é€😀&#62; ");
  EXPECT_EQ(xml_escape("caf\xe9.prog"), R"(caf\xe9.prog)");
  // These sequences are truncated, overlong, a surrogate, a noncharacter and above U+10FFFF.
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

// Stored programs and findings are named by `content_name`, so its results are a file format.
TEST(ContentName, NeverChanges) { EXPECT_EQ(content_name(""), "ef46db3751d8"); }

TEST(Split, KeepsEmptyPartsSoThatJoinUndoesIt) {
  EXPECT_EQ(split("", ','), std::vector<std::string>{""});
  EXPECT_EQ(split(",a,,b,", ','), (std::vector<std::string>{"", "a", "", "b", ""}));
  EXPECT_EQ(join(split(",a,,b,", ','), ","), ",a,,b,");
  EXPECT_EQ(join({}), "");
}

TEST(ReplaceAll, DoesNotSearchTheTextThatItInserted) {
  EXPECT_EQ(replace_all("aaa", "a", "aa"), "aaaaaa");
  EXPECT_EQ(replace_all("aaa", "aa", ""), "a");
}

TEST(DecodeText, FollowsTheByteOrderMarkAndRemovesIt) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFxé😀"), "xé😀");
  EXPECT_EQ(decode_text("\xFF\xFEx\0\xE9\0\x3D\xD8\0\xDE"sv), "xé");
  EXPECT_EQ(decode_text("\xFE\xFF\0x\0\xE9\xD8\x3D\xDE\0"sv), "xé");
  EXPECT_EQ(decode_text("\xFF\xFE"), "");
}

TEST(DecodeText, LeavesBytesWithoutAMarkAsTheyAre) {
  for (const std::string_view bytes : {"", "\xFF", "xé", "# caf\xE9"})
    EXPECT_EQ(decode_text(bytes), bytes);
}

TEST(DecodeText, IgnoresAnOddLastByte) { EXPECT_EQ(decode_text("\xFF\xFEx\0y"sv), "x"); }

TEST(DecodeText, KeepsTheNewlineAfterALoneSurrogate) {
  EXPECT_EQ(decode_text("\xFF\xFE#\0\x3D\xD8\n\0"sv), "#\n");
}

}  // namespace
}  // namespace gradiff
