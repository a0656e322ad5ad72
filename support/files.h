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

// A private folder under the system's temporary one, removed with its contents. While it exists it
// holds a lock, by which `remove_abandoned_folders` tells it from the folder of a killed process.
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

// False on an error, which `errno` then names.
bool write_all(int fd, std::string_view content);

// Throws InputError if the file cannot be read or holds more than `max_bytes`.
std::string read_file(const Path& path, size_t max_bytes);

// Creates the folders above `path`. Readers see the old file or the whole new one, never a part.
// A device or a pipe is written to, and not replaced. Throws StorageError.
void write_file(const Path& path, std::string_view content);

// Creates the file if need be. Throws StorageError.
void append_to_file(const Path& path, std::string_view content);

// What `folder` holds, sorted and without hidden names; nothing if there is no such folder.
std::vector<Path> list_folder(const Path& folder);

// The file that this process was started from.
Path own_binary();

// The text for the current `errno`.
std::string last_error();

}  // namespace gradiff
