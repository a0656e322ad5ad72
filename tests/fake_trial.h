#pragma once

// A trial whose observations a test sets by hand, for testing the oracle without an engine.

#include <vector>

#include "runtime/engine.h"

namespace gradiff {

inline TensorObservation observed(const std::string& label, const std::vector<double>& values,
                                  Role role = Role::kValue) {
  return {label, role, 3, Array::from({DType::kF32, {std::ssize(values)}}, values), "float32"};
}

inline Observations one_step(std::vector<TensorObservation> tensors) {
  return {{{"the program", 0, {}, std::move(tensors)}}, 1};
}

// A trial with hand-set results. Its noisy float64 runs return eager's values, alternately scaled
// up and down by a millionth.
struct FakeTrial final : Trial {
  Observations eager =
      one_step({observed("y", {1, 2}), observed("x.grad", {3, 4}, Role::kGradient)});
  Observations compiled = eager;
  std::optional<Observations> eager_again;
  std::optional<Failure> float64_failure;
  std::string unfollowed_op;
  int float64_runs = 0;

  Observations run(Side side) override {
    return side == Side::kEager ? eager_again.value_or(eager) : compiled;
  }

  std::optional<Failure> run_in_float64(const Float64Request& request,
                                        const Float64Sink& sink) override {
    float64_runs = request.end_run;
    for (int run = request.first_run; run < request.end_run && !float64_failure; ++run) {
      for (const TensorObservation& tensor : eager.steps[0].tensors) {
        if (!unfollowed_op.empty()) request.on_unfollowed(tensor.label, unfollowed_op);
        const double scale = run == 0 ? 1 : 1 + (run % 2 == 0 ? 1e-6 : -1e-6);
        sink(tensor.label, run,
             std::vector{(*tensor.array)[0] * scale, (*tensor.array)[1] * scale});
      }
    }
    return float64_failure;
  }
};

}  // namespace gradiff
