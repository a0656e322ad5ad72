// The native counterpart of gradiff_worker/noise.py, from the same table of classes.
#include <algorithm>
#include <bit>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/native/eager/evaluator.h"
#include "runtime/torch/worker_files.h"

namespace gradiff::native {
namespace {

constexpr double kSumNoise = 8;
constexpr double kFunctionNoise = 2;
constexpr double kDither = 0.25;
constexpr double kShareFused = 0.25;
constexpr double kTf32Epsilon = 0x1p-10;

// What the table does not list is pointwise here, since fused ops are made of primitives.
std::string_view class_of(std::string_view aten) {
  static const auto classes = [] {
    std::map<std::string, std::string, std::less<>> by_name;
    const auto table = nlohmann::json::parse(content_of(worker_files(), "float64/noise/noise_classes.json"));
    for (const auto& [noise_class, names] : table.items()) {
      for (const auto& name : names) by_name.emplace(name, noise_class);
    }
    return by_name;
  }();
  const auto found = classes.find(aten);
  return found == classes.end() ? std::string_view("function") : found->second;
}

// Uniform on ±1, and the same for values that are equal but for float64's own error.
double hashed(double value, uint64_t multiplier) {
  const uint64_t bits = (std::bit_cast<uint64_t>(std::abs(value)) + 512) >> 10U;
  return static_cast<double>(static_cast<int64_t>(bits * multiplier)) * 0x1p-63;
}

std::span<double> values_of(const Term& term) {
  return {term->buffer.data<double>(), static_cast<size_t>(term->buffer.size)};
}

}  // namespace

// Relative sizes.
struct Float64Evaluator::Noise {
  double by_value = 0;
  double by_element = 0;
  // On operands alone, where partial results may be held in a narrower format.
  double narrow = 0;
  bool rounds = true;
};

Float64Evaluator::Float64Evaluator(Kernels& cpu, Device device, KernelOptions options, int run)
    : Evaluator(cpu, {}), device_(device), modelled_(options), is_exact_(run == 0), rng_(run) {}

Float64Evaluator::Noise Float64Evaluator::noise_of(const Call& call) const {
  const DType dtype = call.result.dtype;
  const std::string_view noise_class = class_of(aten_name(call));
  const double working = std::min(epsilon(dtype), epsilon(DType::kF32));
  if (const auto* cast = call.as<Convert>(); cast != nullptr && cast->is_accumulator)
    return {.by_element = kSumNoise * epsilon(DType::kF32)};
  if (noise_class == "copy") return {.rounds = call.as<Convert>() != nullptr};
  // A compiler adds gradients up in another order, and so rounds other partial sums.
  if (call.as<Accumulate>() != nullptr) return {.narrow = epsilon(dtype)};
  if (noise_class == "rounded") return {.by_value = dtype == DType::kF64 ? working : 0};
  if (noise_class == "function" || noise_class == "cancelling") return {kFunctionNoise * working};
  Noise noise{.by_element = kSumNoise * working};
  if (noise_class == "sum") return noise;
  const bool is_convolution = noise_class == "convolution";
  const bool on_gpu = device_ == Device::kCuda;
  if (is_half(dtype) && (on_gpu || is_convolution)) noise.narrow = epsilon(dtype) / 2;
  const bool tf32 = is_convolution ? modelled_.tf32_convolutions : modelled_.tf32_products;
  if (on_gpu && tf32 && dtype == DType::kF32) noise.narrow = kTf32Epsilon;
  return noise;
}

Term Float64Evaluator::apply(const Call& call, const Operands& operands) {
  if (is_exact_ || !is_float(call.result.dtype)) return Evaluator::apply(call, operands);
  const bool is_cast = call.as<Convert>() != nullptr;
  if (is_cast && call.result.dtype == DType::kF32) {
    // A compiler may skip a cast there and back for some of a tensor's uses, and not for others.
    const auto found = std::ranges::find(narrowed_, operands[0], &std::pair<Term, Term>::first);
    if (found != narrowed_.end() && rng_.chance(0.5)) return found->second;
  }
  Noise noise = noise_of(call);
  Operands noisy;
  for (const Term& operand : operands) noisy.push_back(perturb(operand, noise));
  noise.narrow = 0;
  Term result = perturb(Evaluator::apply(call, noisy), noise);
  if (noise.rounds && call.result.dtype != DType::kF64) round(result);
  if (is_cast && is_half(result->dtype) && operands[0]->dtype == DType::kF32)
    narrowed_.emplace_back(result, operands[0]);
  return result;
}

Term Float64Evaluator::perturb(const Term& term, const Noise& noise) {
  if (noise.by_value + noise.by_element + noise.narrow == 0) return term;
  Term copy = upload(*term, values_of(term));
  const uint64_t multiplier = rng_.next() | 1U;
  const auto uniform = [&] { return 2 * rng_.unit() - 1; };
  const double common = 1 + noise.by_element * uniform();
  for (double& value : values_of(copy)) {
    value *= common + (noise.by_value > 0 ? noise.by_value * hashed(value, multiplier)
                                          : (noise.by_element + noise.narrow) * uniform());
  }
  return copy;
}

// The term must be one that nothing else has seen yet.
void Float64Evaluator::round(const Term& term) {
  // Fused code skips the rounding, but works in float32 and so overflows there.
  const bool fused = rng_.chance(kShareFused);
  const DType range = fused ? DType::kF32 : term->dtype;
  const uint64_t multiplier = rng_.next() | 1U;
  const double unit = epsilon(term->dtype);
  const double least = smallest_normal(term->dtype);
  const double largest = range == DType::kF16 ? 65504 : std::numeric_limits<float>::max();
  constexpr uint64_t kExponentBits = 0x7ff0000000000000;
  for (double& value : values_of(term)) {
    if (!std::isfinite(value)) continue;
    double size = std::abs(value);
    if (!fused) {
      const double step =
          unit *
          std::max(std::bit_cast<double>(std::bit_cast<uint64_t>(size) & kExponentBits), least);
      size = std::floor(size / step + 0.5 + kDither * hashed(size, multiplier)) * step;
    }
    value = std::copysign(size > largest ? INFINITY : size, value);
  }
}

}  // namespace gradiff::native
