#include "generators/profile.h"

#include <algorithm>
#include <map>

#include "generators/blocks.h"

namespace gradiff {
namespace {

// The relative frequency of each group of ops in an average program.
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

// The ops of one group, as indices into `all_ops()`, with the sum of their weights.
struct Group {
  std::vector<size_t> ops;
  double total_weight = 0;
};

std::map<std::string, Group> group_ops() {
  std::map<std::string, Group> groups;
  for (size_t i = 0; i < all_ops().size(); ++i) {
    Group& group = groups[all_ops()[i]->group];
    group.ops.push_back(i);
    group.total_weight += all_ops()[i]->weight;
  }
  return groups;
}

// Gives each group of ops a random share of the program, and divides that share among its ops.
std::vector<double> draw_op_weights(const Selection& selection, Rng& rng) {
  static const std::map<std::string, Group> groups = group_ops();
  std::vector<double> weights(all_ops().size());
  for (const auto& [name, group] : groups) {
    const double share =
        group_weight(name) * rng.pick({0.05, 0.3, 1.0, 1.0, 4.0}) / group.total_weight;
    for (const size_t i : group.ops) {
      const Op& op = *all_ops()[i];
      if (op.form == Form::kTensorOp && !op.has(Trait::kNeverDrawn))
        weights[i] = op.weight * share * selection.weight(op);
    }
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

// The move that emits a fusable sequence of ops, such as attention. It is defined here because such
// a sequence is not a construct, and so no file in program/constructs registers it.
const Move& block_move() {
  static const Move move{Slot::kInsteadOfOp, &kBlocks, 0.3,
                         [](Builder& b, const Fill&) { add_block(b); }};
  return move;
}

void draw_features(Profile& profile, const Selection& selection, Rng& rng) {
  for (const Feature* feature : all_features()) {
    if (!rng.chance(feature->share * selection.weight(*feature))) continue;
    set_feature(profile, *feature, true);
    const Feature* companion = feature->companion;
    if (companion != nullptr && rng.chance(0.4 * selection.weight(*companion)))
      set_feature(profile, *companion, true);
  }
}

DType draw_dtype(const Profile& profile, Rng& rng) {
  using enum DType;
  if (profile.has(kIntegerTensors)) return rng.pick((kIntegers | kBools).list());
  return rng.chance(0.7) ? kF32 : rng.pick({kBF16, kBF16, kF16, kF16, kF64});
}

}  // namespace

void set_feature(Profile& profile, const Feature& feature, bool is_on) {
  std::erase(profile.features, &feature);
  std::erase_if(profile.moves, [&](const Move* move) { return move->feature == &feature; });
  if (!is_on) return;
  profile.features.push_back(&feature);
  if (&feature == block_move().feature) profile.moves.push_back(&block_move());
  for (const Move& move : all_moves()) {
    if (move.feature == &feature) profile.moves.push_back(&move);
  }
}

Profile draw_profile(const Selection& selection, Rng& rng) {
  Profile profile{.op_weights = draw_op_weights(selection, rng),
                  .subgraphs = selection.subgraphs,
                  .for_triton = selection.for_triton};
  for (const Op* op : all_ops()) {
    if (op->form != Form::kTensorOp || selection.weight(*op) > 0) continue;
    profile.unselected_ops.insert(op);
    if (selection.excludes(*op)) profile.excluded_ops.insert(op);
  }
  draw_features(profile, selection, rng);
  // Some features, such as checkpointing, can make an op run twice. That changes a result only if
  // the op is random, so programs with such a feature sometimes get far more random ops.
  if (std::ranges::any_of(profile.features, &Feature::may_recompute) && rng.chance(0.3)) {
    for (size_t i = 0; i < profile.op_weights.size(); ++i)
      profile.op_weights[i] *= all_ops()[i]->has(Trait::kRandom) ? 20 : 1;
  }

  profile.sizes = draw_sizes(profile.has(kEdgeShapes), rng);
  if (selection.for_triton && rng.chance(0.2 * selection.weight(kEdgeShapes))) {
    // These dim sizes lie around the thresholds at which Inductor changes its kernel for an H100. A
    // reduction becomes a loop from 65 elements over an outer dim, and from 1025 over the innermost
    // dim, where strides also get padded. From 8193, an innermost reduction is split.
    const auto length = rng.pick<int64_t>({70, 128, 300, 1030, 2048, 9001});
    profile.sizes = {2, 3, 4, 16, length, length};
    profile.usual_elements = 10000;
  }
  profile.dtype = draw_dtype(profile, rng);
  profile.grad_share = rng.chance(0.1) ? 0 : 0.85;
  profile.op_budget = static_cast<int>(rng.chance(0.4) ? rng.between(1, 4) : rng.between(4, 14));
  // Programs for Triton get half as many ops. Each op costs a quarter of a second there, and
  // shorter programs let a campaign try more compiler settings.
  if (selection.for_triton) profile.op_budget = (profile.op_budget + 1) / 2;
  return profile;
}

}  // namespace gradiff
