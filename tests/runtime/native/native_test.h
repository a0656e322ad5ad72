#pragma once

#include <gmock/gmock.h>

#include <string>

#include "oracles/structure.h"
#include "programs.h"
#include "runtime/native/engine.h"

namespace gradiff {

inline const std::string kInputs = R"(
x = tensor(f32, [4, 4], normal, seed=1, requires_grad)
w = tensor(f32, [4, 4], normal, seed=2, requires_grad)
c = tensor(f32, [4, 4], normal, seed=3)
)";

// Runs statements on the native engines, after the inputs `x`, `w` and `c` have been declared.
class NativeTest : public testing::Test {
 protected:
  Observations run(const std::string& statements, Side side, Device policy = Device::kCpu) {
    return engine.prepare(program_of(kInputs + statements), {.device = policy})->run(side);
  }

  Array eager(const std::string& statements, const std::string& label,
              Device policy = Device::kCpu) {
    return find_tensor(run(statements, Side::kEager, policy).steps[0], label)->array.value();
  }

  NativeEngine engine{Device::kCpu};
};

}  // namespace gradiff
