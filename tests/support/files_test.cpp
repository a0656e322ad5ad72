#include "support/files.h"

#include <gtest/gtest.h>

#include "support/error.h"

namespace gradiff {
namespace {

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
