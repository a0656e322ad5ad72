#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "support/error.h"

namespace gradiff {
namespace {

// Returns false and sets `errno` if the file cannot be opened, written or closed.
bool open_and_write(const Path& path, int flags, std::string_view content) {
  const int fd = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  if (fd < 0) return false;
  const bool is_written = write_all(fd, content);
  // A network file system may report a full disk only when the file is closed.
  return ::close(fd) == 0 && is_written;
}

bool is_stream(const Path& path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  // A path such as /dev/stdout names an open descriptor. It must be written in place, and not
  // replaced by renaming a temporary file over it, even if the descriptor refers to a regular file.
  const bool is_descriptor = path == "/dev/stdout" || path == "/dev/stderr" ||
                             path.parent_path() == "/dev/fd" ||
                             path.parent_path() == "/proc/self/fd";
  return is_descriptor || is_character_file(status) || is_fifo(status);
}

}  // namespace

bool write_all(int fd, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(fd, content.data(), content.size());
    if (written < 0 && errno == EAGAIN) {
      // Wait until the descriptor accepts more data. A write can fail with EAGAIN if the parent
      // process has made an inherited pipe non-blocking.
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      return false;
    }
    if (written > 0) content.remove_prefix(written);
  }
  return true;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

std::string read_file(const Path& path, size_t max_bytes) {
  const auto unreadable = [&] {
    return InputError(fmt::format("cannot read {}: {}", path.string(), last_error()));
  };
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) throw unreadable();
  std::string content;
  std::array<char, 1U << 16U> buffer{};
  for (;;) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) throw unreadable();
    if (count > 0) content.append(buffer.data(), count);
    if (content.size() > max_bytes) {
      throw InputError(
          fmt::format("{} is larger than the limit of {} bytes", path.string(), max_bytes));
    }
  }
}

void write_file(const Path& path, std::string_view content) {
  if (is_stream(path)) return append_to_file(path, content);
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  const Path draft =
      path.parent_path() / fmt::format(".{}.{}", path.filename().string(), ::getpid());
  if (open_and_write(draft, O_TRUNC | O_NOFOLLOW, content) &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = error ? error.message() : last_error();
  ::unlink(draft.c_str());
  throw StorageError(fmt::format("cannot write {}: {}", path.string(), cause));
}

void append_to_file(const Path& path, std::string_view content) {
  if (!open_and_write(path, O_APPEND, content))
    throw StorageError(fmt::format("cannot write {}: {}", path.string(), last_error()));
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

Path own_binary() {
  std::error_code ignored;
  const Path running = std::filesystem::read_symlink("/proc/self/exe", ignored);
  // When gradiff is started through the dynamic loader, as in scripts/gpu-check, /proc/self/exe
  // names the loader instead.
  const bool is_loader = running.filename().string().starts_with("ld-");
  return is_loader ? std::filesystem::absolute(program_invocation_name) : running;
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace gradiff
