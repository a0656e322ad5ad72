// The native engines' CPU kernels. A half-precision buffer stores floats that have been rounded to
// half precision, so each kernel needs only a float and a double version.
#include "runtime/native/core/kernels.h"

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "runtime/native/cpu/loops.h"

namespace gradiff::native {
namespace {

// Calls `visit` with a pointer to the buffer's elements.
template <class Visit>
void with_data(const Buffer& buffer, Visit visit) {
  buffer.dtype == DType::kF64 ? visit(buffer.data<double>()) : visit(buffer.data<float>());
}

template <class Half>
void round_through(const Buffer& buffer) {
  for (float& value : std::span(buffer.data<float>(), buffer.size)) {
    value = static_cast<float>(Half(value));
  }
}

void round(const Buffer& buffer) {
  if (buffer.dtype == DType::kBF16) round_through<Eigen::bfloat16>(buffer);
  if (buffer.dtype == DType::kF16) round_through<Eigen::half>(buffer);
}

// Walks a strided layout one row (a run along its last dim) at a time, and calls `visit(index,
// position, count, stride)`. The row has `count` elements. It starts at `index` in contiguous order
// and at `position` in the strided buffer, where its elements are `stride` apart.
template <class Visit>
void for_each_row(const Layout& layout, int size, Visit visit) {
  const int last = layout.rank - 1;
  if (last < 0) return visit(0, layout.offset, 1, 0);
  std::array<int, kMaxDims> at{};
  for (int index = 0, position = layout.offset; index < size; index += layout.sizes[last]) {
    visit(index, position, layout.sizes[last], layout.strides[last]);
    for (int dim = last - 1; dim >= 0; --dim) {
      position += layout.strides[dim];
      if (++at[dim] < layout.sizes[dim]) break;
      position -= layout.strides[dim] * std::exchange(at[dim], 0);
    }
  }
}

template <class Formula, class T>
void map_elements(const MapSpec& spec, const T* x, const T* y, const T* g, T* __restrict out,
                  int size) {
  const auto a = static_cast<T>(spec.a);
  const auto constant = static_cast<T>(spec.y);
  if (y == nullptr) {
    for (int i = 0; i < size; ++i) out[i] = Formula::at(scalar::Point<T>{x[i], constant, a}, g[i]);
  } else {
    for (int i = 0; i < size; ++i) out[i] = Formula::at(scalar::Point<T>{x[i], y[i], a}, g[i]);
  }
}

// Combines each element of `in` into the element of `totals` that the layout maps it to.
template <class Total, class Fold>
void fold_into(std::vector<Total>& totals, const Layout& layout, const Buffer& in, Fold fold) {
  with_data(in, [&](const auto* from) {
    for_each_row(layout, in.size, [&](int index, int position, int count, int stride) {
      Total* to = &totals[position];
      if (stride == 0)
        return void(*to = std::accumulate(from + index, from + index + count, *to, fold));
      for (int i = 0; i < count; ++i) to[i * stride] = fold(to[i * stride], from[index + i]);
    });
  });
}

void multiply_in_float64(const ProductSpec& spec, const Buffer& left, const Buffer& right,
                         const Buffer& out) {
  const auto widened = [](const Buffer& in) {
    return std::vector<double>(in.data<float>(), in.data<float>() + in.size);
  };
  std::vector<double> result(out.size);
  cpu::multiply(spec, widened(left).data(), widened(right).data(), result.data());
  std::ranges::copy(result, out.data<float>());
}

class CpuKernels final : public Kernels {
 public:
  Buffer allocate(DType dtype, int size) override {
    if (dtype == DType::kF64) return {dtype, size, std::make_shared_for_overwrite<double[]>(size)};
    return {dtype, size, std::make_shared_for_overwrite<float[]>(size)};
  }

  void upload(std::span<const double> values, const Buffer& out) override {
    with_data(out, [&](auto* to) { std::ranges::copy(values, to); });
    round(out);
  }

  void download(const Buffer& in, std::span<double> values) override {
    with_data(in, [&](auto* from) { std::copy_n(from, in.size, values.begin()); });
  }

  void ramp(double start, double step, const Buffer& out) override {
    sums_.resize(out.size);
    for (int i = 0; i < out.size; ++i) sums_[i] = start + step * i;
    upload(sums_, out);
  }

  void convert(const Buffer& in, const Buffer& out) override {
    with_data(
        in, [&](auto* from) { with_data(out, [&](auto* to) { std::copy_n(from, in.size, to); }); });
    round(out);
  }

  void map(const MapSpec& spec, const Buffer& x, const Buffer* y, const Buffer* g,
           const Buffer& out) override {
    with_data(out, [&]<class T>(T* to) {
      scalar::with_formula(spec.function, spec.part, [&]<class Formula>(Formula) {
        map_elements<Formula>(spec, x.data<T>(), y == nullptr ? nullptr : y->data<T>(),
                              (g == nullptr ? x : *g).data<T>(), to, out.size);
      });
    });
    round(out);
  }

  void gather(const Layout& layout, const Buffer& in, const Buffer& out) override {
    with_data(out, [&]<class T>(T* to) {
      const T* from = in.data<T>();
      for_each_row(layout, out.size, [&](int index, int position, int count, int stride) {
        if (stride == 0) return void(std::fill_n(to + index, count, from[position]));
        for (int i = 0; i < count; ++i) to[index + i] = from[position + i * stride];
      });
    });
  }

  void scatter(const Layout& layout, Combine combine, const Buffer& in,
               const Buffer& out) override {
    if (combine == Combine::kMax) {
      sums_.assign(out.size, -std::numeric_limits<double>::infinity());
      fold_into(sums_, layout, in, [](double peak, double value) {
        return value > peak || value != value ? value : peak;
      });
    } else if (in.dtype == DType::kF64) {
      // Float64 values are summed in long double. PyTorch sums pairwise, and this simple running
      // sum needs the wider type to be as accurate.
      std::vector<long double> wide(out.size);
      fold_into(wide, layout, in, std::plus<long double>());
      sums_.assign(wide.begin(), wide.end());
    } else {
      sums_.assign(out.size, 0);
      fold_into(sums_, layout, in, std::plus<double>());
    }
    upload(sums_, out);
  }

  void product(const ProductSpec& spec, const KernelOptions& /*options*/, const Buffer& left,
               const Buffer& right, const Buffer* bias, const Buffer& out) override {
    with_data(out, [&]<class T>(T* to) {
      cpu::multiply(spec, left.data<T>(), right.data<T>(), to);
      // A result that is not finite is recomputed in float64, because a partial sum may overflow
      // where the whole sum is finite or has the other sign.
      const auto is_finite = [](T value) { return std::isfinite(value); };
      if (out.dtype != DType::kF64 && !std::all_of(to, to + out.size, is_finite))
        multiply_in_float64(spec, left, right, out);
      for (int row = 0; bias != nullptr && row < spec.m; ++row, to += spec.n) {
        std::transform(to, to + spec.n, bias->data<T>(), to, std::plus<T>());
      }
    });
    round(out);
  }

  void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted,
                const KernelOptions& /*options*/, const Buffer& first, const Buffer& second,
                const Buffer& out) override {
    sums_.assign(out.size, 0);
    with_data(first, [&]<class T>(T* from) {
      cpu::convolve(spec, wanted, from, second.data<T>(), sums_.data());
    });
    upload(sums_, out);
  }

 private:
  std::vector<double> sums_;
};

}  // namespace

std::unique_ptr<Kernels> make_cpu_kernels() { return std::make_unique<CpuKernels>(); }

}  // namespace gradiff::native
