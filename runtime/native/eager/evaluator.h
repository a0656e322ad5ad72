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
  // Copies `values` to the device. Each must already be exactly representable in the type's dtype.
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

// Computes the float64 reference. Run 0 is exact, and each later run adds the simulated rounding
// noise that docs/oracle.md describes.
class Float64Evaluator final : public Evaluator {
 public:
  // `cpu` must be the CPU's kernels. `device` only chooses whose rounding the noise imitates.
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
  // Pairs the result of each cast to half precision with the float32 tensor that it was cast from.
  std::vector<std::pair<RawTensor, RawTensor>> narrowed_;
};

}  // namespace gradiff::native
