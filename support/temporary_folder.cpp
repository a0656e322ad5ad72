// Implements TemporaryFolder and `remove_abandoned_folders`, which files.h declares.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "support/error.h"
#include "support/files.h"

namespace gradiff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPattern = "gradiff-XXXXXX";

// Returns the name of the lock file that marks a temporary folder as in use. It includes the host
// name, because on a shared file system one host may not see another's locks, and would take that
// host's folders for abandoned.
std::string lock_name() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format(".gradiff-lock-{}", host.data());
}

// Opens and locks `file` without waiting, and returns a closed descriptor on failure. The kernel
// releases the lock when its process ends, even if the process is killed.
Descriptor try_lock(const Path& file, int flags) {
  Descriptor lock(::open(file.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600));
  return ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Descriptor();
}

// Removes a temporary folder whose lock the caller holds. The hidden lock file goes last, so that
// if the removal is cut short, a later gradiff still recognises the folder as abandoned.
void remove_locked(const Path& folder, Descriptor lock) {
  std::error_code ignored;
  for (const Path& entry : list_folder(folder)) fs::remove_all(entry, ignored);
  // Close the lock file first, because NFS cannot remove a folder while a file in it is open.
  lock = Descriptor();
  fs::remove_all(folder, ignored);
}

bool is_own_temporary_folder(const Path& path) {
  const std::string name = path.filename();
  struct stat status {};
  return name.size() == kFolderPattern.size() && name.starts_with("gradiff-") &&
         ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == ::geteuid();
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::string pattern = fs::temp_directory_path(error) / kFolderPattern;
  if (error || ::mkdtemp(pattern.data()) == nullptr) {
    throw EnvironmentError(
        fmt::format("cannot create a temporary folder: {}; point TMPDIR at a writable one",
                    error ? error.message() : last_error()));
  }
  path_ = fs::absolute(pattern);
  // Other gradiff processes delete any temporary folder whose lock file they can lock. So the file
  // is created as ".unlocked", and gets its real name only once it is locked. On a file system
  // without locks it is never renamed, and other processes leave the folder alone.
  lock_ = try_lock(path_ / ".unlocked", O_CREAT);
  if (lock_.is_open()) fs::rename(path_ / ".unlocked", path_ / lock_name(), error);
}

TemporaryFolder::~TemporaryFolder() { remove_locked(path_, std::move(lock_)); }

void remove_abandoned_folders() {
  std::error_code ignored;
  for (const Path& folder : list_folder(fs::temp_directory_path(ignored))) {
    if (!is_own_temporary_folder(folder)) continue;
    if (Descriptor lock = try_lock(folder / lock_name(), 0); lock.is_open())
      remove_locked(folder, std::move(lock));
  }
}

}  // namespace gradiff
