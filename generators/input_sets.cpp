#include "generators/input_sets.h"

#include "generators/builder.h"

namespace gradiff {

std::vector<Program> input_sets(const Program& program, int count, Device device, Rng& rng) {
  std::vector<Program> sets{program};
  for (int set = 1; set < count; ++set) {
    Program reseeded = program;
    for (Statement& input : reseeded.declarations) {
      if (input.is("tensor")) input["seed"] = rng.between(1, 99999);
    }
    Program edgy = reseeded;
    for (Statement& input : edgy.declarations) {
      const bool plain = input.is("tensor") && input["values"] == "normal";
      if (set % 2 == 1 && plain && rng.chance(0.5)) draw_edge_values(input, rng);
    }
    // Ties make the gradients of some ops undefined.
    sets.push_back(passes(edgy, device, Strictness::kStrict) ? std::move(edgy)
                                                             : std::move(reseeded));
  }
  return sets;
}

}  // namespace gradiff
