// Reading and writing files, with errors that name the file and the cause.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gradiff {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A private folder under the system's temporary directory, which the destructor removes with its
// contents. The folder is locked while in use, so that `remove_abandoned_folders` can tell it from
// one left by a killed process.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
  Descriptor lock_;
};

// Removes the temporary folders that killed processes of this user left on this host.
void remove_abandoned_folders();

// Writes all of `content`, retrying short writes. Returns false and sets `errno` on an error.
bool write_all(int fd, std::string_view content);

// Throws InputError if the file cannot be read or holds more than `max_bytes`.
std::string read_file(const Path& path, size_t max_bytes);

// Replaces the file atomically, creating its parent folders, so that a reader never sees part of
// it. A device or a pipe is written to in place. Throws StorageError.
void write_file(const Path& path, std::string_view content);

// Appends `content` to the file, which is created if it is missing. Throws StorageError.
void append_to_file(const Path& path, std::string_view content);

// Lists the entries of `folder`, sorted by name and without hidden ones. A missing folder counts as
// empty.
std::vector<Path> list_folder(const Path& folder);

// Returns the path of the running gradiff executable.
Path own_binary();

// Returns the system's message for the current `errno`.
std::string last_error();

}  // namespace gradiff
