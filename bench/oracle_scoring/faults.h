#pragma once

// Errors that the benchmark plants in a compiled result, to see which comparison rules notice them.

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/array.h"
#include "support/rng.h"

namespace gradiff {

struct Fault {
  std::string_view name;
  // Returns the faulty tensor, or nothing if the fault does not apply or would change no element.
  std::optional<Array> (*plant)(const Array& healthy, Rng& rng);
};

// The faults that can be planted in any result, without running the program again.
const std::vector<Fault>& tensor_faults();

// Zeroes a gradient whose elements are all tiny, an error that an absolute tolerance cannot see.
std::optional<Array> zero_tiny_gradient(const Array& healthy, Rng& rng);

}  // namespace gradiff
