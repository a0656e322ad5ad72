#include "generators/profile.h"

#include <algorithm>
#include <array>
#include <map>

#include "generators/blocks.h"
#include "generators/inductor/near_miss.h"
#include "generators/inductor/parallel_branches.h"
#include "generators/inductor/shared_operands.h"
#include "generators/sampled_ops.h"

namespace gradiff {
namespace {

constexpr std::array kFeaturesOfOperands{&kLayout, &kMixedDtypes, &kEdgeShapes, &kEdgeValues,
                                         &kBlocks};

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
      if (op.form != Form::kTensorOp || op.has(Trait::kNeverDrawn)) continue;
      weights[i] = op.weight * share * selection.weight(op);
      if (selection.for_inductor) weights[i] *= selection.choice_weight(op.name);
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

// The moves that emit whole sequences of ops, such as attention. They are defined here because such
// a sequence is not a construct, and so no file in program/constructs registers it.
const std::vector<Move>& sequence_moves() {
  const auto move = [](void (*add)(Builder&)) {
    return [add](Builder& b, const Fill&) { add(b); };
  };
  static const std::vector<Move> moves{
      {Slot::kInsteadOfOp, &kBlocks, 0.3, move(add_block)},
      {Slot::kSubgraph, &kSharedOperands, 0.5, move(add_graph_with_shared_operands)},
      {Slot::kSubgraph, &kNearMiss, 0.55, move(add_near_miss)},
      {Slot::kSubgraph, &kNearMiss, 0.25, move(add_parallel_branches)}};
  return moves;
}

// Gives the program few ops on tensors with one or two long dims. The lengths lie on both sides of
// the points at which Inductor's kernels sum in chunks, change how they compute a variance, or
// split a loop among threads or blocks.
void use_large_sizes(Profile& profile, bool is_interpreted, Rng& rng) {
  const bool is_huge = !is_interpreted && rng.chance(0.08);
  const auto threshold = is_huge ? rng.pick<int64_t>({1 << 18, 1 << 20, 1 << 21})
                                 : rng.pick<int64_t>({256, 1024, 4096, 4096, 8192, 32768, 65536});
  const int64_t length = threshold + rng.pick({-1, 0, 1, 1, 7, 37});
  profile.sizes = {1, 2, 3, 8, 17, length, length, length};
  profile.usual_elements = std::max<int64_t>(length, is_interpreted ? 10000 : 70000);
  profile.most_elements = (is_huge || is_interpreted ? 2 : 4) * profile.usual_elements;
  profile.subgraphs = 1;
  profile.op_budget = static_cast<int>(rng.between(1, 4));
  // Each further call or backward of a huge program would add many seconds of float64 runs.
  for (const Feature* feature : all_features()) {
    if (is_huge && feature->is_costly) set_feature(profile, *feature, false);
  }
}

// Keeps only the features that suit inference with constant weights.
void use_freezing(Profile& profile) {
  for (const Feature* feature : all_features()) {
    const bool suits = feature->is_for_inductor || contains(kFeaturesOfOperands, feature);
    if (!suits) set_feature(profile, *feature, false);
  }
}

// Keeps the patterns that Inductor looks for in this program, which depends on freezing.
void choose_patterns(Profile& profile, const Selection& selection) {
  profile.pattern_weights = selection.pattern_weights();
  for (size_t i = 0; i < profile.pattern_weights.size(); ++i) {
    const Pattern& pattern = profile.installed->patterns[i];
    if (pattern.needs_freezing) profile.pattern_weights[i] *= profile.has(kFreezing) ? 6 : 0;
    profile.pattern_weights[i] *= selection.choice_weight(pattern.name);
  }
}

void draw_features(Profile& profile, const Selection& selection, Rng& rng) {
  for (const Feature* feature : all_features()) {
    if (feature->is_for_inductor && selection.weight(*feature) == 0) continue;
    double chance = feature->share * selection.weight(*feature);
    if (selection.for_inductor && feature->is_costly)
      chance = selection.choice_chance(std::string(feature->name), chance);
    if (!rng.chance(chance)) continue;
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
  for (const std::vector<Move>* moves : {&sequence_moves(), &all_moves()}) {
    for (const Move& move : *moves) {
      if (move.feature == &feature) profile.moves.push_back(&move);
    }
  }
}

Profile draw_profile(const Selection& selection, Rng& rng) {
  Profile profile{.op_weights = draw_op_weights(selection, rng),
                  .subgraphs = selection.subgraphs,
                  .for_inductor = selection.for_inductor,
                  .for_triton = selection.for_triton,
                  .installed = selection.installed()};
  for (const Op* op : all_ops()) {
    if (op->form != Form::kTensorOp || selection.weight(*op) > 0) continue;
    profile.unselected_ops.insert(op);
    if (selection.excludes(*op)) profile.excluded_ops.insert(op);
  }
  draw_features(profile, selection, rng);
  if (profile.has(kFreezing)) use_freezing(profile);
  draw_sampled_ops(profile, selection, rng);
  if (profile.has(kNearMiss)) choose_patterns(profile, selection);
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
  // Inductor compiles a backward as it does any other graph, at twice the cost of the forward, so
  // many of its programs have none.
  profile.grad_share = rng.chance(selection.for_inductor ? 0.5 : 0.1) ? 0 : 0.85;
  if (selection.is_forward_only) profile.grad_share = 0;
  profile.op_budget = static_cast<int>(rng.chance(0.4) ? rng.between(1, 4) : rng.between(4, 14));
  // Programs for Triton get half as many ops. Each op costs a quarter of a second there, and
  // shorter programs let a campaign try more compiler settings.
  if (selection.for_triton) profile.op_budget = (profile.op_budget + 1) / 2;
  if (profile.has(kLargeSizes))
    use_large_sizes(profile, selection.for_triton && selection.device() == Device::kCpu, rng);
  return profile;
}

}  // namespace gradiff
