#include "program/python/distributions.h"

#include <algorithm>

namespace gradiff {

const std::vector<Distribution>& distributions() {
  static const std::vector<Distribution> all{
      {"normal", "normal({seed}, {shape})",
       "def normal(seed, shape):\n"
       "    return torch.special.ndtri(rand(seed, shape) + 2**-25).float().double()\n"},
      {"uniform", "rand({seed}, {shape}).mul(2).sub(1)", "",
       "torch.rand({sizes}, generator=torch.Generator().manual_seed({seed})).mul(2).sub(1)"},
      {"unit", "rand({seed}, {shape})", "",
       "torch.rand({sizes}, generator=torch.Generator().manual_seed({seed}))"},
      {"integers", "rand({seed}, {shape}).mul({high}).floor()", ""},
      {"permutation", "permutation({seed}, {shape}, {high}, {dim})",
       "def permutation(seed, shape, high, dim):\n"
       "    count, shape[dim] = shape[dim], high\n"
       "    order = rand(seed, shape).argsort(dim=dim, stable=True)\n"
       "    return order.narrow(dim, 0, count).double().contiguous()\n"},
      {"edges", "edges({seed}, {shape})",
       "def edges(seed, shape):\n"
       "    values = [0.0, -0.0, 0.0, 1.0, -1.0, 1.0, 0.5, -0.5, 1.5, 2.0, -2.0, 2.5, 3.0, -3.0, "
       "6.0, 20.0]\n"
       "    return torch.tensor(values).double()[rand(seed, shape).mul(16).long()]\n"},
      {"wide", "wide({seed}, {shape})",
       "def wide(seed, shape):\n"
       "    sign, exponent = rand(seed, [2, *shape])\n"
       "    return (2 * sign - 1) * 2 ** (exponent * 24 - 16).floor()\n"},
      {"nonfinite", "nonfinite({seed}, {shape})",
       "def nonfinite(seed, shape):\n"
       "    value, pick = rand(seed, [2, *shape])\n"
       "    special = torch.tensor([torch.inf, -torch.inf, torch.nan])[pick.mul(24).long() % 3]\n"
       "    return torch.where(pick < 0.125, special, 4 * value - 2)\n"},
      {"zeros", "torch.zeros({shape}, dtype=torch.float64)", "", "torch.zeros({sizes})", true},
      {"ones", "torch.ones({shape}, dtype=torch.float64)", "", "torch.ones({sizes})", true},
      {"sequence", "torch.ones({shape}, dtype=torch.float64).flatten().cumsum(0).view({shape})", "",
       "torch.arange(1.0, {end}).view({sizes})"},
  };
  return all;
}

const Distribution& distribution_named(std::string_view name) {
  return *std::ranges::find(distributions(), name, &Distribution::name);
}

std::string_view rand_helper() {
  return "def rand(seed, shape):\n"
         "    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)).double()\n";
}

}  // namespace gradiff
