#pragma once

// The inner loops of the CPU's matrix product and convolution, for float and double.

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cpu {

template <class T>
void multiply(const ProductSpec& spec, const T* left, const T* right, T* out);

// Adds each element of the convolution's `wanted` part to the matching element of `sums`.
template <class T>
void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted, const T* first, const T* second,
              double* sums);

}  // namespace gradiff::native::cpu
