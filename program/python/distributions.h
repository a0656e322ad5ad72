#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gradiff {

// A way to fill a tensor from a seed. All derive from `torch.rand` on the CPU, whose values are
// `(std::mt19937(seed)() & 0xffffff) / 2^24` in every PyTorch, so stored programs keep their
// inputs. Never change one: add another.
struct Distribution {
  std::string name;
  // A template over the `tensor` statement's parameters that gives float64 values.
  std::string call;
  // The Python function that `call` needs, if any. It may use `rand`.
  std::string helper;
};

const std::vector<Distribution>& distributions();
const Distribution& distribution_named(std::string_view name);

// The Python function `rand(seed, shape)`.
std::string_view rand_helper();

}  // namespace gradiff
