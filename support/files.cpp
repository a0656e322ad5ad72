#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "support/error.h"

namespace gradiff {

bool write_all(int fd, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(fd, content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(written);
  }
  return true;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::string pattern = std::filesystem::temp_directory_path(error) / "gradiff-XXXXXX";
  if (error || ::mkdtemp(pattern.data()) == nullptr) {
    throw EnvironmentError(
        fmt::format("cannot create a temporary folder: {}; point TMPDIR at a writable one",
                    error ? error.message() : last_error()));
  }
  path_ = std::filesystem::absolute(pattern);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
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
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  const Path draft =
      path.parent_path() / fmt::format(".{}.{}", path.filename().string(), ::getpid());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.is_open() && write_all(file.get(), content) &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = error ? error.message() : last_error();
  ::unlink(draft.c_str());
  throw StorageError(fmt::format("cannot write {}: {}", path.string(), cause));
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
  // Started through the loader, as scripts/gpu-check does, that link names the loader.
  const bool is_loader = running.filename().string().starts_with("ld-");
  return is_loader ? std::filesystem::absolute(program_invocation_name) : running;
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace gradiff
