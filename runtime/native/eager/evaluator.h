#pragma once

#include "runtime/array.h"
#include "runtime/native/core/primitives.h"
#include "support/rng.h"

namespace gradiff::native {

// An Evaluator runs each primitive immediately, with one device's kernels.
class Evaluator : public Executor {
 public:
  Evaluator(Kernels& kernels, KernelOptions options) : kernels_(kernels), options_(options) {}

  RawTensor apply(const Call& call, const Operands& operands) override;
  // Copies `values` into a new tensor on the device. Each value must be exactly representable in
  // `type.dtype`.
  RawTensor upload(const Type& type, std::span<const double> values);
  // Copies a tensor's values from the device. The span is valid until the next download.
  std::span<const double> download(const RawTensor& raw);

 protected:
  virtual DType stored_as(DType dtype) const;

 private:
  Kernels& kernels_;
  KernelOptions options_;
  std::vector<double> downloaded_;
};

// Evaluates primitives for one of the oracle's float64 runs. Run 0 adds no noise, and each later
// run adds the simulated rounding errors that docs/oracle.md describes.
class Float64Evaluator final : public Evaluator {
 public:
  // Float64 runs always compute on the CPU, so `cpu` must be the CPU's kernels. `device` is the
  // device whose rounding errors are simulated.
  Float64Evaluator(Kernels& cpu, Device device, KernelOptions options, int run);

  RawTensor apply(const Call& call, const Operands& operands) override;

 private:
  struct Noise;

  DType stored_as(DType /*dtype*/) const override { return DType::kF64; }
  Noise noise_of(const Call& call) const;
  RawTensor perturb(const RawTensor& raw, const Noise& noise);
  void round(const RawTensor& raw);

  Device device_;
  KernelOptions modelled_;
  bool is_exact_;
  Rng rng_;
  // For each cast from float32 to half precision so far, its result and its float32 operand. A
  // later cast back to float32 may return that operand, as if a compiler had removed both casts.
  std::vector<std::pair<RawTensor, RawTensor>> narrowed_;
};

}  // namespace gradiff::native
