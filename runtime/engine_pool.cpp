#include "runtime/engine_pool.h"

#include <algorithm>

#include "runtime/native/engine.h"
#include "runtime/paired_trial.h"
#include "runtime/torch/engine.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace gradiff {
namespace {

class RoutingEngine final : public Engine {
 public:
  RoutingEngine(EnginePool& pool, const std::optional<Tracing>& tracing) : pool_(pool) {
    if (pool.torch() != nullptr) torch_.emplace(*pool.torch(), tracing);
  }

  std::unique_ptr<Trial> prepare(const Program& program, const Target& target) override {
    pool_.keep_waiting();
    if (!uses_native(target)) return torch_->prepare(program, target);
    if (!native_) native_.emplace(pool_.device(), [this] { pool_.keep_waiting(); });
    std::unique_ptr<Trial> ours = native_->prepare(program, target);
    if (!uses_torch(target)) return ours;
    if (!target.is_native()) {
      return std::make_unique<PairedTrial>(std::move(ours), torch_->prepare(program, target),
                                           Side::kCompiled);
    }
    return std::make_unique<PairedTrial>(
        torch_->prepare(program, {.device = target.device, .reference = "torch"}), std::move(ours),
        Side::kEager);
  }

  void discard_compiled_code() override {
    if (torch_) torch_->discard_compiled_code();
  }

  void restart() override {
    if (torch_) torch_->restart();
  }

 private:
  EnginePool& pool_;
  std::optional<TorchEngine> torch_;
  std::optional<NativeEngine> native_;
};

bool has_cuda_kernels() {
  try {
    const NativeEngine probe(Device::kCuda);
    return true;
  } catch (const EnvironmentError&) {
    return false;
  }
}

}  // namespace

bool uses_torch(const Target& target) {
  return !target.is_native() || target.has_torch_reference();
}

bool uses_native(const Target& target) {
  return target.is_native() || target.has_native_reference();
}

EnginePool::EnginePool(TorchOptions options, const std::vector<Target>& targets) {
  if (std::ranges::any_of(targets, uses_torch)) {
    device_ = torch_.emplace(with_device_for(targets, std::move(options))).device();
    torch_->on_wait = [this] { keep_waiting(); };
  } else if (options.device) {
    device_ = *options.device;
  } else if (may_have_gpu() && has_cuda_kernels()) {
    device_ = Device::kCuda;
  }
}

std::string EnginePool::describe() const {
  return torch_ ? torch_->describe() : "the native engines on " + std::string(name_of(device_));
}

void EnginePool::prepare(const Target& target) {
  if (uses_native(target)) {
    validate_native_settings(target);
    const NativeEngine probe(device_);
  }
  if (!target.is_native()) torch_->prepare(target);
}

std::unique_ptr<Engine> EnginePool::make_engine(const std::optional<Tracing>& tracing) {
  return std::make_unique<RoutingEngine>(*this, tracing);
}

void EnginePool::keep_waiting() {
  stop_if_interrupted();
  const std::scoped_lock lock(waiting_);
  if (on_wait_) on_wait_();
}

}  // namespace gradiff
