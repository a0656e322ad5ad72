#pragma once

// The CPU's heavier loops, for float and double.

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cpu {

template <class T>
void multiply(const ProductSpec& spec, const T* left, const T* right, T* out);

// Adds to `sums`.
template <class T>
void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted, const T* first, const T* second,
              double* sums);

}  // namespace gradiff::native::cpu
