#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gradiff {

// A way to fill an input tensor from a seed. Every distribution derives from `torch.rand` on the
// CPU, whose values are `(std::mt19937(seed)() & 0xffffff) / 2^24` in every PyTorch, so stored
// programs keep their inputs. For that reason a distribution must never change: add a new one
// instead.
struct Distribution {
  std::string name;
  // A Python expression that gives the values in float64. Placeholders such as `{seed}` and
  // `{shape}` stand for the arguments of the `tensor` statement.
  std::string call;
  // The source of the Python function that the distribution's expression `call` uses, or empty if
  // it needs none. The function may use `rand(seed, shape)`.
  std::string helper;
  // A shorter expression that gives the same values in float32 without a helper, or empty if there
  // is none. `{sizes}` stands for the shape without brackets, and `{end}` for its number of
  // elements plus one.
  std::string plain_call = {};
  // True if `plain_call` is one call of a factory, which also takes a dtype and a device.
  bool takes_dtype = false;
};

const std::vector<Distribution>& distributions();
const Distribution& distribution_named(std::string_view name);

// The source of the Python function `rand(seed, shape)`, which all random distributions call.
std::string_view rand_helper();

}  // namespace gradiff
