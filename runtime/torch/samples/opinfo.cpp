#include "runtime/torch/samples/opinfo.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "program/constructs/values/opaque.h"
#include "runtime/torch/process/worker.h"
#include "runtime/torch/samples/encoding.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr size_t kMostCacheBytes = size_t{1} << 28U;
constexpr double kSecondsForOneOp = 300;

// Asks workers for every op. If an op's samples kill a worker, a new one goes on after that op.
Json run_all_samples(const std::string& python, Device device) {
  PyTorch torch({.python = python, .device = device});
  Json ops = Json::array();
  for (;;) {
    std::string running;
    const auto listen = [&](const Json& message, std::string&) {
      running = message.value("starts", "");
      if (running.empty()) ops.push_back(message.at("op"));
    };
    Json done;
    const Json request{{"op", "opinfo"}, {"device", name_of(device)}, {"first", ops.size()}};
    const std::optional<Failure> death =
        Worker(torch).exchange(request, kSecondsForOneOp, listen, done);
    if (done.contains("error")) throw EnvironmentError(done.value("error", ""));
    if (!death) return ops;
    // A death that may be the machine's doing, such as a lack of memory, must not be cached.
    if (running.empty() || death->kind != Failure::Kind::kCrash || death->type == "SIGKILL")
      throw EnvironmentError(describe(*death));
    ops.push_back({{"name", running}, {"limitation", "running its samples ended the process"}});
  }
}

std::string why_nothing_runs(const Json& ops) {
  if (ops.empty()) return "it has no ops";
  return fmt::format("none of its samples runs, as for {}: {}", ops.back().value("name", ""),
                     ops.back().value("limitation", ""));
}

SampledOp read_op(const Json& json) {
  SampledOp op{.name = json.at("name"),
               .callable = json.at("name"),
               .samples = map_to_vector(json.value("samples", Json::array()), read_sample),
               .rejected = map_to_vector(json.value("rejected", Json::array()), read_sample),
               .is_structure_only = json.value("is_structure_only", false),
               .limitation = json.value("limitation", "")};
  if (op.samples.empty() || is_allowed_callable(op.callable)) return op;
  return {.name = op.name, .limitation = "a program may not call it"};
}

// Returns nothing if the cache is missing or damaged.
std::optional<std::vector<SampledOp>> read_cache(const Path& path) {
  try {
    return map_to_vector(Json::parse(read_file(path, kMostCacheBytes)), read_op);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// Waits until no other job is filling the cache. If the folder cannot be written, nothing is
// locked.
Descriptor lock_cache(const Path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  Descriptor lock(::open((path.string() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    stop_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return lock;
}

}  // namespace

OpInfo read_opinfo(const std::string& python, Device device,
                   const std::function<void(const std::string&)>& announce) {
  try {
    const Json located = Launcher(python, /*hide_gpus=*/true).locate_opinfo(name_of(device));
    if (located.contains("error")) throw EnvironmentError(located.value("error", ""));
    const Path path = located.at("path").get<std::string>();
    if (auto ops = read_cache(path)) return {*std::move(ops)};
    const Descriptor lock = lock_cache(path);
    if (auto ops = read_cache(path)) return {*std::move(ops)};
    announce(
        "Reading the ops of PyTorch's OpInfo, which takes up to a minute, once for each release.");
    const Json ops = run_all_samples(python, device);
    if (std::ranges::none_of(ops, [](const Json& op) { return op.contains("samples"); }))
      throw EnvironmentError(why_nothing_runs(ops));
    try {
      write_file(path, ops.dump());
    } catch (const StorageError& error) {
      announce(fmt::format("OpInfo will have to be read again next time: {}", error.what()));
    }
    return {map_to_vector(ops, read_op)};
  } catch (const EnvironmentError& error) {
    return {.absence =
                printable("PyTorch's OpInfo cannot be read: " + split(error.what(), '\n').front())};
  }
}

}  // namespace gradiff
