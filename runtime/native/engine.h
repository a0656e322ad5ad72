#pragma once

#include "runtime/engine.h"

namespace gradiff {
namespace native {
class Kernels;
}

// The `Setting` that lists the faults to plant in the AOT engine.
inline constexpr std::string_view kPlantSetting = "native.plant";

// gradiff's own eager and AOT engines, as the two sides of a trial. For a program outside the core
// of the language, a run fails with `Failure::Kind::kUnsupported`. Nothing is kept between runs,
// and tensors report no aliases.
class NativeEngine final : public Engine {
 public:
  // The kernels run on `device`, while autocast follows each target's own. Throws EnvironmentError.
  // `on_wait` is called between float64 runs, and may throw to end them.
  explicit NativeEngine(
      Device device, std::function<void()> on_wait = [] {});
  ~NativeEngine() override;

  std::unique_ptr<Trial> prepare(const Program& program, const Target& target) override;
  void forget() override {}
  void restart() override {}

 private:
  std::unique_ptr<native::Kernels> kernels_;
  std::unique_ptr<native::Kernels> cpu_;
  std::function<void()> on_wait_;
};

bool has_native_definition(const Op& op);
// Throws InputError for a fault that there is not.
void validate_native_settings(const Target& target);

}  // namespace gradiff
