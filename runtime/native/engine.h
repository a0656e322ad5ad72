#pragma once

#include "runtime/engine.h"

namespace gradiff {
namespace native {
class Kernels;
}

// The name of the `--config` setting that lists the faults to plant in the AOT engine.
inline constexpr std::string_view kPlantSetting = "native.plant";

// Runs trials without PyTorch, and so compares gradiff's own eager engine with its own compiler. A
// program that uses an op or construct that they do not define fails with
// `Failure::Kind::kUnsupported`. Nothing is kept between runs, and aliasing is not reported.
class NativeEngine final : public Engine {
 public:
  // The kernels run on `device`, but autocast follows the device of each trial's target. `on_wait`
  // is called between float64 runs, and may throw to end them. Throws EnvironmentError if the
  // device's kernels cannot be loaded.
  explicit NativeEngine(
      Device device, std::function<void()> on_wait = [] {});
  ~NativeEngine() override;

  std::unique_ptr<Trial> prepare(const Program& program, const Target& target) override;
  void discard_compiled_code() override {}
  void restart() override {}

 private:
  std::unique_ptr<native::Kernels> kernels_;
  std::unique_ptr<native::Kernels> cpu_;
  std::function<void()> on_wait_;
};

// Whether the native engines can compute this tensor op.
bool has_native_definition(const Op& op);
// Throws InputError if the target names an unknown native setting or an unknown fault.
void validate_native_settings(const Target& target);

}  // namespace gradiff
