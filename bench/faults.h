#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/array.h"
#include "support/rng.h"

// Errors that the benchmark plants in a compiled result, to see which rules notice.
namespace gradiff {

struct Fault {
  std::string_view name;
  // Nothing where the fault does not apply to this tensor, or would not change it.
  std::optional<Array> (*plant)(const Array& healthy, Rng& rng);
};

// Those that need nothing but the tensor.
const std::vector<Fault>& tensor_faults();

// Zeroes a gradient whose elements are all tiny.
std::optional<Array> zero_tiny_gradient(const Array& healthy, Rng& rng);

}  // namespace gradiff
