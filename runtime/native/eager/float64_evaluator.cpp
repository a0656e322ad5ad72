// Adds the noise of noise_table.h to the native engines' float64 runs. PyTorch's worker does the
// same job in runtime/torch/gradiff_worker/float64/noise/sampler.py.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "runtime/native/eager/evaluator.h"
#include "runtime/native/eager/noise_table.h"

namespace gradiff::native {
namespace {

// Hashes a value to a pseudo-random number between -1 and 1. The hash ignores the value's last
// `ignored_bits` bits, so values that differ only by float64's own rounding get the same number.
double hashed(double value, uint64_t multiplier, unsigned ignored_bits) {
  const uint64_t half = uint64_t{1} << (ignored_bits - 1);
  const uint64_t bits = (std::bit_cast<uint64_t>(std::abs(value)) + half) >> ignored_bits;
  return static_cast<double>(static_cast<int64_t>(bits * multiplier)) * 0x1p-63;
}

std::span<double> values_of(const RawTensor& raw) {
  return {raw->buffer.data<double>(), static_cast<size_t>(raw->buffer.size)};
}

}  // namespace

// How much simulated rounding error one call of a primitive gets, as fractions of the values that
// it perturbs. `NoiseClass` in noise_table.h explains the kinds of error.
struct Float64Evaluator::Noise {
  double by_value = 0;
  double operands = 0;
  double results = 0;
  double partials = 0;
  // Whether the result is rounded to its dtype.
  bool rounds = true;
};

Float64Evaluator::Float64Evaluator(Kernels& cpu, Device device, KernelOptions options, int run)
    : Evaluator(cpu, {}), device_(device), modelled_(options), is_exact_(run == 0), rng_(run) {}

Float64Evaluator::Noise Float64Evaluator::noise_of(const Call& call) const {
  const auto sized = [](const NoiseClass& noise_class, DType dtype) {
    return Noise{.by_value = noise_class.by_value.on(dtype),
                 .operands = noise_class.operands.on(dtype),
                 .results = noise_class.results.on(dtype),
                 .partials = noise_class.partials.on(dtype)};
  };
  const NoiseTable& table = noise_table();
  const DType dtype = call.result.dtype;
  const auto* cast = call.as<Convert>();
  if (cast != nullptr && cast->is_accumulator) return sized(table.named("sum"), DType::kF32);
  if (call.as<Accumulate>() != nullptr) return sized(table.named("accumulation"), dtype);

  const NoiseClass& noise_class = table.class_of(aten_name(call));
  Noise noise = sized(noise_class, dtype);
  // An op that only moves or selects values must not round them again, or the copy would differ
  // from the original. The noise table lists casts among those ops, but a cast does round.
  noise.rounds = noise_class.name != "copy" || cast != nullptr;
  if (device_ != Device::kCuda) return noise;

  const bool is_product = noise_class.name == "product";
  const bool uses_tf32 = is_product
                             ? modelled_.tf32_products
                             : noise_class.name == "convolution" && modelled_.tf32_convolutions;
  if (is_product && is_half(dtype))
    noise.partials = table.constants().gpu_half_partials * epsilon(dtype);
  if (uses_tf32 && dtype == DType::kF32) noise.partials = table.constants().tf32_epsilon;
  return noise;
}

RawTensor Float64Evaluator::apply(const Call& call, const Operands& operands) {
  if (is_exact_ || !is_float(call.result.dtype)) return Evaluator::apply(call, operands);
  const bool is_cast = call.as<Convert>() != nullptr;
  if (is_cast && call.result.dtype == DType::kF32) {
    // A compiler may remove a round trip from float32 to half precision and back, and may do so for
    // only some uses of a tensor. So half of the casts back return the unrounded original.
    const auto found =
        std::ranges::find(narrowed_, operands[0], &std::pair<RawTensor, RawTensor>::first);
    if (found != narrowed_.end() && rng_.chance(0.5)) return found->second;
  }
  const Noise noise = noise_of(call);
  Operands noisy;
  for (const RawTensor& operand : operands) noisy.push_back(perturb(operand, noise));
  const Noise on_result{.by_value = noise.by_value, .operands = noise.results};
  RawTensor result = perturb(Evaluator::apply(call, noisy), on_result);
  if (noise.rounds && call.result.dtype != DType::kF64) round(result);
  if (is_cast && is_half(result->dtype) && operands[0]->dtype == DType::kF32)
    narrowed_.emplace_back(result, operands[0]);
  return result;
}

// Returns the values of `raw` with simulated rounding errors added, and leaves `raw` unchanged.
// `noise.results` is ignored: to perturb a result, pass that size as `noise.operands`.
RawTensor Float64Evaluator::perturb(const RawTensor& raw, const Noise& noise) {
  if (noise.by_value + noise.operands + noise.partials == 0) return raw;
  RawTensor copy = upload(*raw, values_of(raw));
  const uint64_t multiplier = rng_.next() | 1U;
  const unsigned ignored_bits = noise_table().constants().hash_ignored_bits;
  const auto uniform = [&] { return 2 * rng_.unit() - 1; };
  const double common = 1 + noise.operands * uniform();
  for (double& value : values_of(copy)) {
    value *= common + (noise.by_value > 0 ? noise.by_value * hashed(value, multiplier, ignored_bits)
                                          : (noise.operands + noise.partials) * uniform());
  }
  return copy;
}

// Simulates rounding the float64 values of `raw` to its nominal dtype. The values change in place,
// so the tensor must be a new one that nothing else refers to.
void Float64Evaluator::round(const RawTensor& raw) {
  const NoiseTable::Constants& constants = noise_table().constants();
  // Some roundings are skipped at random, as when a compiler fuses two ops. A fused kernel computes
  // in float32, so the value must then still overflow where float32 would.
  const bool fused = rng_.chance(constants.share_fused);
  const DType range = fused ? DType::kF32 : raw->dtype;
  const uint64_t multiplier = rng_.next() | 1U;
  const double unit = epsilon(raw->dtype);
  const double least = smallest_normal(raw->dtype);
  const double largest = range == DType::kF16 ? 65504 : std::numeric_limits<float>::max();
  constexpr uint64_t kExponentBits = 0x7ff0000000000000;
  for (double& value : values_of(raw)) {
    if (!std::isfinite(value)) continue;
    double size = std::abs(value);
    if (!fused) {
      const double step =
          unit *
          std::max(std::bit_cast<double>(std::bit_cast<uint64_t>(size) & kExponentBits), least);
      const double dither =
          constants.dither * hashed(size, multiplier, constants.hash_ignored_bits);
      size = std::floor(size / step + 0.5 + dither) * step;
    }
    value = std::copysign(size > largest ? INFINITY : size, value);
  }
}

}  // namespace gradiff::native
