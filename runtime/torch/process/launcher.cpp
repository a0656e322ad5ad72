#include "runtime/torch/process/launcher.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/torch/worker_files.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr int kSocketInChild = 3;

// The Python code that starts the launcher. It takes the current directory off `sys.path`, because
// a `torch` folder there would hide the installed PyTorch.
constexpr std::string_view kBootstrap =
    "import sys\n"
    "if sys.version_info < (3, 10): sys.exit('it is older than Python 3.10')\n"
    "sys.path = [sys.argv[2]] + [entry for entry in sys.path if entry]\n"
    "from gradiff_worker.launcher import main\n"
    "main()\n";

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> child_environment(bool hide_gpus) {
  constexpr std::string_view kVisible = "CUDA_VISIBLE_DEVICES=";
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!hide_gpus || !std::string_view(*entry).starts_with(kVisible))
      variables.emplace_back(*entry);
  }
  if (hide_gpus) variables.emplace_back(kVisible);
  return variables;
}

}  // namespace

Launcher::Launcher(std::string python, bool hide_gpus) : python_(std::move(python)) {
  for (const EmbeddedFile& file : worker_files()) {
    write_file(scratch() / "gradiff_worker" / file.name, file.content);
  }
  for (const EmbeddedFile& file : triton_on_cpu_files()) {
    write_file(scratch() / "triton_on_cpu" / file.name, file.content);
  }
  auto [ours, theirs] = Channel::open();
  channel_ = std::move(ours);
  const Path output = scratch() / "output";

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kSocketInChild);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // The launcher gets its own process group, so that Ctrl-C reaches only gradiff, which can then
  // finish writing its results.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<std::string> arguments{python_, "-c", std::string(kBootstrap),
                                     std::to_string(kSocketInChild), scratch()};
  std::vector<std::string> variables = child_environment(hide_gpus);
  errno = ::posix_spawnp(&pid_, python_.c_str(), &actions, &attributes,
                         pointers_to(arguments).data(), pointers_to(variables).data());
  const std::string error = errno == 0 ? "" : last_error();
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (!error.empty()) throw EnvironmentError(fmt::format("cannot run {}: {}", python_, error));
}

Launcher::~Launcher() {
  // An idle launcher ends its workers and itself when the socket closes, but a busy one must be
  // killed.
  if (busy_) ::kill(-pid_, SIGKILL);
  channel_ = Channel();
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::string Launcher::warm(const Json& request, const Channel::Watchdog& watchdog) {
  const std::scoped_lock lock(mutex_);
  return ask(request, -1, watchdog).value("error", "");
}

Json Launcher::locate_opinfo(std::string_view device) {
  const std::scoped_lock lock(mutex_);
  return ask({{"op", "locate_opinfo"}, {"device", device}});
}

Launcher::Child Launcher::spawn(const Json& imports) {
  const std::scoped_lock lock(mutex_);
  const Path folder = scratch() / fmt::format("worker-{}", children_++);
  write_file(folder / "output", "");
  auto [ours, theirs] = Channel::open();
  const pid_t pid =
      ask({{"op", "spawn"}, {"folder", folder}, {"imports", imports}}, theirs.get()).at("pid");
  return {pid, std::move(ours), folder};
}

int Launcher::reap(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  if (!busy_) return ask({{"op", "reap"}, {"pid", pid}}).at("status");
  ::kill(-pid, SIGKILL);
  return -SIGKILL;
}

Json Launcher::ask(const Json& request, int passed, const Channel::Watchdog& watchdog) {
  busy_ = true;
  Json reply;
  std::string payload;
  if (!channel_.send(request, passed) || !channel_.receive(reply, payload, watchdog)) {
    const std::string output = output_tail(scratch() / "output", 3);
    throw EnvironmentError(
        fmt::format("{} stopped{}", python_, output.empty() ? " without a word" : ": " + output));
  }
  busy_ = false;
  return reply;
}

std::string output_tail(const Path& file, size_t lines) {
  constexpr std::streamoff kMostBytes = 8192;
  std::ifstream stream(file, std::ios::binary | std::ios::ate);
  stream.seekg(std::max<std::streamoff>(0, stream.tellg() - kMostBytes));
  std::vector<std::string> all;
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) all.push_back(printable(line));
  }
  all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(lines, all.size())));
  return join(all, "\n");
}

}  // namespace gradiff
