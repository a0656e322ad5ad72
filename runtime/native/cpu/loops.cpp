#include "runtime/native/cpu/loops.h"

#include <Eigen/Core>

namespace gradiff::native::cpu {
namespace {

// Calls `visit(input, weight, output)` with the three flat indices of each multiplication that one
// input channel contributes to one output channel of a convolution. The input index is -1 where the
// kernel lies over padding.
template <class Visit>
void for_each_term(const ConvolutionSpec& s, int input_plane, int weight_plane, int output_plane,
                   Visit visit) {
  for (int i = 0; i < s.kernel[0]; ++i) {
    for (int j = 0; j < s.kernel[1]; ++j) {
      const int weight = (weight_plane * s.kernel[0] + i) * s.kernel[1] + j;
      for (int row = 0; row < s.output[0]; ++row) {
        const int y = row * s.stride[0] - s.padding[0] + i * s.dilation[0];
        for (int column = 0; column < s.output[1]; ++column) {
          const int x = column * s.stride[1] - s.padding[1] + j * s.dilation[1];
          const bool inside = y >= 0 && y < s.input[0] && x >= 0 && x < s.input[1];
          visit(inside ? (input_plane * s.input[0] + y) * s.input[1] + x : -1, weight,
                (output_plane * s.output[0] + row) * s.output[1] + column);
        }
      }
    }
  }
}

template <class Visit>
void for_each_term(const ConvolutionSpec& s, Visit visit) {
  const int channels = s.channels / s.groups;
  for (int plane = 0; plane < s.batch * s.outputs; ++plane) {
    const int output = plane % s.outputs;
    const int first_channel =
        plane / s.outputs * s.channels + output / (s.outputs / s.groups) * channels;
    for (int channel = 0; channel < channels; ++channel) {
      for_each_term(s, first_channel + channel, output * channels + channel, plane, visit);
    }
  }
}

}  // namespace

template <class T>
void multiply(const ProductSpec& s, const T* left, const T* right, T* out) {
  using Rows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Columns = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
  for (int64_t b = 0; b < s.batch; ++b) {
    const auto times_right = [&](const auto& a) {
      Eigen::Map<Rows> result(out + b * s.m * s.n, s.m, s.n);
      if (s.transpose_right) {
        result.noalias() = a * Eigen::Map<const Columns>(right + b * s.k * s.n, s.k, s.n);
      } else {
        result.noalias() = a * Eigen::Map<const Rows>(right + b * s.k * s.n, s.k, s.n);
      }
    };
    if (s.transpose_left) {
      times_right(Eigen::Map<const Columns>(left + b * s.m * s.k, s.m, s.k));
    } else {
      times_right(Eigen::Map<const Rows>(left + b * s.m * s.k, s.m, s.k));
    }
  }
}

template <class T>
void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted, const T* first, const T* second,
              double* sums) {
  // As in PyTorch, padding is multiplied like any other zero, so an infinite weight gives NaN
  // there.
  const auto input_at = [&](int index) { return index < 0 ? 0 : double{first[index]}; };
  switch (wanted) {
    case ConvolutionPart::kOutput:
      return for_each_term(spec, [&](int i, int w, int o) { sums[o] += input_at(i) * second[w]; });
    case ConvolutionPart::kWeight:
      return for_each_term(spec, [&](int i, int w, int o) { sums[w] += input_at(i) * second[o]; });
    case ConvolutionPart::kInput:
      return for_each_term(spec, [&](int i, int w, int o) {
        if (i >= 0) sums[i] += double{first[w]} * second[o];
      });
  }
}

template void multiply(const ProductSpec&, const float*, const float*, float*);
template void multiply(const ProductSpec&, const double*, const double*, double*);
template void convolve(const ConvolutionSpec&, ConvolutionPart, const float*, const float*,
                       double*);
template void convolve(const ConvolutionSpec&, ConvolutionPart, const double*, const double*,
                       double*);

}  // namespace gradiff::native::cpu
