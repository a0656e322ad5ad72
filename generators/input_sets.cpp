#include "generators/input_sets.h"

#include "program/build/builder.h"

namespace gradiff {

std::vector<Program> input_sets(const Program& program, int count, Device device, Rng& rng) {
  std::vector<Program> sets{program};
  for (int set = 1; set < count; ++set) {
    Program reseeded = program;
    for (Statement& input : reseeded.declarations) {
      if (input.has(Trait::kSeeded)) input["seed"] = rng.between(1, 99999);
    }
    Program edgy = reseeded;
    for (Statement& input : edgy.declarations) {
      const bool plain = input.has(Trait::kSeeded) && input["values"] == "normal";
      if (set % 2 == 1 && plain && rng.chance(0.5)) draw_edge_values(input, rng);
    }
    // `edgy` is the variant whose inputs have edge values, such as ties and extremes. Ties make
    // some ops' gradients undefined, so if the strict checker refuses it, only the seeds change.
    sets.push_back(passes(edgy, device, Strictness::kStrict) ? std::move(edgy)
                                                             : std::move(reseeded));
  }
  return sets;
}

}  // namespace gradiff
