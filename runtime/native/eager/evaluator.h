#pragma once

#include "runtime/array.h"
#include "runtime/native/core/primitives.h"
#include "support/rng.h"

namespace gradiff::native {

// Runs each primitive at once, on a device.
class Evaluator : public Executor {
 public:
  Evaluator(Kernels& kernels, KernelOptions options) : kernels_(kernels), options_(options) {}

  Term apply(const Call& call, const Operands& operands) override;
  // `values` are already on the dtype's grid.
  Term upload(const Type& type, std::span<const double> values);
  // Valid until the next download.
  std::span<const double> download(const Term& term);

 protected:
  virtual DType stored_as(DType dtype) const;

 private:
  Kernels& kernels_;
  KernelOptions options_;
  std::vector<double> downloaded_;
};

// Runs in float64, and in each run but the first adds the noise that docs/oracle.md describes.
class Float64Evaluator final : public Evaluator {
 public:
  // `cpu` must be the CPU's kernels. `device` is the one whose rounding is modelled.
  Float64Evaluator(Kernels& cpu, Device device, KernelOptions options, int run);

  Term apply(const Call& call, const Operands& operands) override;

 private:
  struct Noise;

  DType stored_as(DType /*dtype*/) const override { return DType::kF64; }
  Noise noise_of(const Call& call) const;
  Term perturb(const Term& term, const Noise& noise);
  void round(const Term& term);

  Device device_;
  KernelOptions modelled_;
  bool is_exact_;
  Rng rng_;
  // Results of casts to half precision, each with the float32 tensor that it was cast from.
  std::vector<std::pair<Term, Term>> narrowed_;
};

}  // namespace gradiff::native
