#pragma once

// The inner loops of the CPU's matrix product and convolution, for float and double.

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cpu {

template <class T>
void multiply(const ProductSpec& spec, const T* left, const T* right, T* out);

// Computes a convolution's output, input gradient or weight gradient, as `wanted` says, and adds it
// element by element to the array `sums`.
template <class T>
void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted, const T* first, const T* second,
              double* sums);

}  // namespace gradiff::native::cpu
