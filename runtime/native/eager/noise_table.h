#pragma once

// The model of rounding noise that the native engines share with PyTorch's worker. The data is in
// runtime/torch/gradiff_worker/float64/noise/table.json, and table.py there explains every field.

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "program/ir/dtype.h"

namespace gradiff::native {

// A relative size of noise, as the number of each of the table's units.
struct NoiseSize {
  double dtype = 0;
  double working = 0;
  double half = 0;
  double float64 = 0;

  // The size for an op whose result has the floating-point dtype `result`.
  double on(DType result) const;
};

struct NoiseClass {
  std::string name;
  // Noise that is drawn anew for each element of the operands, and of the results.
  NoiseSize operands;
  NoiseSize results;
  // Noise that is a hash of an element's value, so that equal elements stay equal.
  NoiseSize by_value;
  // Noise on the operands that stands for partial results held in a narrower dtype.
  NoiseSize partials;
  // The kinds of noise that the native engines lack and that `native_omits` does not excuse.
  std::vector<std::string> unimplemented;
};

class NoiseTable {
 public:
  struct Constants {
    double dither = 0;
    double share_fused = 0;
    unsigned hash_ignored_bits = 0;
    double tf32_epsilon = 0;
    double gpu_half_partials = 0;
  };

  // Throws if the JSON is malformed, or has a constant or a unit that this reader does not know.
  explicit NoiseTable(std::string_view json);

  const Constants& constants() const { return constants_; }

  // Throws std::logic_error for a class with noise that the native engines would silently ignore.
  const NoiseClass& named(std::string_view name) const;

  // An op that the table does not list is a `function`, because native primitives are never fused.
  const NoiseClass& class_of(std::string_view aten_name) const;

 private:
  Constants constants_;
  std::map<std::string, NoiseClass, std::less<>> classes_;
  std::map<std::string, std::string, std::less<>> class_by_op_;
};

// The text of the table that is built into the binary.
std::string_view noise_table_json();

// The table that is built into the binary.
const NoiseTable& noise_table();

}  // namespace gradiff::native
