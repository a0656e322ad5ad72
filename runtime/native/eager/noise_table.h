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

// The relative size of a simulated rounding error, as a weighted sum of machine epsilons. Each
// field is one weight: `dtype` for the epsilon of the op's dtype, and `working` for that of the
// dtype in which kernels compute (at least float32). `half` and `float64` act like `dtype`, but
// only for ops in half precision or in float64.
struct NoiseSize {
  double dtype = 0;
  double working = 0;
  double half = 0;
  double float64 = 0;

  // Returns the relative error as one number, for an op whose result has the floating dtype
  // `result`.
  double on(DType result) const;
};

struct NoiseClass {
  std::string name;
  // The size of the random error that is drawn separately for each element of an op's operands. The
  // next field gives the same for the op's results.
  NoiseSize operands;
  NoiseSize results;
  // The size of an error that is derived from a hash of each element's value, instead of being
  // drawn at random, so that equal elements stay equal.
  NoiseSize by_value;
  // The size of an extra error on an op's operands. It simulates a kernel that keeps intermediate
  // results, such as partial sums, in low precision.
  NoiseSize partials;
  // The kinds of noise that table.json gives these ops but that the native engines do not
  // implement. Kinds that the table marks as knowingly left out, with `native_omits`, are not
  // included.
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

  // Parses the text of table.json. Throws if the JSON is malformed or has an unknown constant or an
  // unknown unit of noise.
  explicit NoiseTable(std::string_view json);

  const Constants& constants() const { return constants_; }

  // Returns the rounding noise of the class of ops called `name`, such as "sum". Throws
  // std::logic_error if there is no such class, or if it needs a kind of noise that the native
  // engines do not implement.
  const NoiseClass& named(std::string_view name) const;

  // Returns the rounding noise of an ATen op. An op that the table does not list gets the class
  // "function", the default for pointwise ops, since all other native primitives are listed.
  const NoiseClass& class_of(std::string_view aten_name) const;

 private:
  Constants constants_;
  std::map<std::string, NoiseClass, std::less<>> classes_;
  std::map<std::string, std::string, std::less<>> class_by_op_;
};

// Returns the text of table.json, the model of rounding noise, which is built into the binary.
std::string_view noise_table_json();

// Returns the model of rounding noise, parsed from the table.json that is built into the binary.
const NoiseTable& noise_table();

}  // namespace gradiff::native
