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
  // A Python expression that gives the float64 values, as a template over the `tensor` statement's
  // parameters.
  std::string call;
  // The source of the Python function that `call` needs, or empty. That function may call `rand`.
  std::string helper;
};

const std::vector<Distribution>& distributions();
const Distribution& distribution_named(std::string_view name);

// The source of the Python function `rand(seed, shape)`, which all random distributions call.
std::string_view rand_helper();

}  // namespace gradiff
