#include "generators/profile.h"

#include <map>

namespace gradiff {
namespace {

// The first can go wrong mostly where the second is there too.
constexpr std::array<std::pair<Feature, Feature>, 5> kCompanions{{
    {Feature::kAliasing, Feature::kWrite},
    {Feature::kScalarArgument, Feature::kRepeatCall},
    {Feature::kAutocastObject, Feature::kRepeatCall},
    {Feature::kModule, Feature::kRepeatCall},
    {Feature::kCaughtError, Feature::kAutocast},
}};

// How many of a program's ops come from each group, on average. Others have weight 1.
double group_weight(const std::string& group) {
  static const std::map<std::string, double> weights{
      {"arithmetic", 4},  {"product", 4},       {"views", 3},        {"reduction", 2.5},
      {"activation", 2},  {"math", 2},          {"cast", 1.5},       {"norm", 1.5},
      {"indexing", 1.5},  {"arrangement", 1.5}, {"branch", 0.2},     {"order", 0.3},
      {"attention", 0.4}, {"random", 0.5},      {"resampling", 0.5}, {"scan", 0.6},
      {"logic", 0.6},     {"padding", 0.6},     {"creation", 0.6},   {"indexed_write", 0.3},
  };
  const auto found = weights.find(group);
  return found == weights.end() ? 1 : found->second;
}

std::vector<double> draw_op_weights(const Selection& selection, Rng& rng) {
  std::map<std::string, double> totals;
  for (const Op* op : all_ops()) totals[op->group] += op->weight;
  std::map<std::string, double> tastes;
  for (const auto& [group, total] : totals) {
    tastes[group] = group_weight(group) * rng.pick({0.05, 0.3, 1.0, 1.0, 4.0}) / total;
  }
  std::vector<double> weights;
  for (const Op* op : all_ops()) {
    const bool drawn = op->form == Form::kTensorOp && !op->has(Trait::kManual);
    weights.push_back(drawn ? op->weight * tastes[op->group] * selection.weight(*op) : 0);
  }
  return weights;
}

std::vector<int64_t> draw_sizes(bool edges, Rng& rng) {
  if (!edges) return {2, 3, 4, 4, 5, 6, 8, 16};
  const std::vector<std::vector<int64_t>> palettes{
      {1, 1, 2, 3, 4},
      {1, 1, 1, 5, 8},
      {rng.between(2, 6)},
      {1, rng.between(2, 6)},
      {2, 3, 7, 8, 9, 15, 16, 17},
      {1, 3, 4, 31, 32, 33, 63, 64, 65},
      {1, 2, 3, rng.pick<int64_t>({129, 257, 1025, 4099})},
  };
  return rng.chance(0.05) ? std::vector<int64_t>{0, 1, 2, 3, 4} : rng.pick(palettes);
}

}  // namespace

Profile::Profile(const Selection& selection, Rng& rng)
    : selection(&selection), op_weights(draw_op_weights(selection, rng)) {
  for (const FeatureInfo& info : all_features()) {
    features[static_cast<size_t>(info.feature)] =
        rng.chance(info.share * selection.weight(info.feature));
  }
  for (const auto& [feature, companion] : kCompanions) {
    if (has(feature) && rng.chance(0.4 * selection.weight(companion)))
      features.set(static_cast<size_t>(companion));
  }
  // What checkpoints and the partitioner compute twice shows only if it is random.
  if ((has(Feature::kCheckpoint) || has(Feature::kConfig)) && rng.chance(0.3)) {
    for (size_t i = 0; i < op_weights.size(); ++i)
      op_weights[i] *= all_ops()[i]->has(Trait::kRandom) ? 20 : 1;
  }
  sizes = draw_sizes(has(Feature::kEdgeShapes), rng);
  if (selection.for_triton && rng.chance(0.2 * selection.weight(Feature::kEdgeShapes))) {
    // For an H100, Inductor loops over outer reductions from 65 elements and over inner ones from
    // 1025, where it also pads strides. It splits inner ones from 8193.
    const auto length = rng.pick<int64_t>({70, 128, 300, 1030, 2048, 9001});
    sizes = {2, 3, 4, 16, length, length};
    usual_elements = 10000;
  }
  using enum DType;
  if (has(Feature::kIntegerTensors)) {
    dtype = rng.pick((kIntegers | kBools).list());
  } else {
    dtype = rng.chance(0.7) ? kF32 : rng.pick({kBF16, kBF16, kF16, kF16, kF64});
  }
  grad_share = rng.chance(0.1) ? 0 : 0.85;
  op_budget = static_cast<int>(rng.chance(0.4) ? rng.between(1, 4) : rng.between(4, 14));
  // Where each op costs a quarter of a second, short programs try more settings and sizes.
  if (selection.for_triton) op_budget = (op_budget + 1) / 2;
}

}  // namespace gradiff
