#pragma once

// Features, moves and slots, which connect the constructs to the generator. A move is a function
// that emits a construct, and a slot is a kind of position in a program, such as "before an op".
// Each program gets a random subset of the features, and at each slot the generator may try the
// moves that belong to those features.

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace gradiff {

class Builder;

// Something that a generated program may contain besides ops. Features are compared by address.
struct Feature {
  // The name that `--features` accepts.
  std::string_view name;
  // The fraction of generated programs that may use the feature, by default.
  double share;
  std::string_view description;
  // A second feature that is often turned on along with this one, because this one seldom exposes a
  // bug alone. For example, aliasing needs in-place writes. May be null.
  const Feature* companion = nullptr;
  // True if the feature multiplies compile time while testing Dynamo or AOTAutograd more than
  // Inductor. Programs that are aimed at Inductor get such features less often.
  bool is_costly = false;
  // The native engines can run programs with this feature.
  bool is_native = false;
  // True if the feature can make an op run twice, as checkpointing does. That changes a result only
  // if the op is random, so programs with such a feature sometimes get more random ops.
  bool may_recompute = false;
  // True if the bugs that the feature finds are in AOTAutograd and not in generated kernels. A
  // search in Triton's interpreter, which is slow, draws such features less often.
  bool tests_no_kernels = false;
  // True if only programs for Inductor get the feature, unless `--features` asks for it.
  bool is_for_inductor = false;
  // True if `torch.export` refuses or ignores what the feature adds, as it does a graph break.
  bool needs_dynamo = false;
};

using FeatureSet = std::vector<const Feature*>;

enum class Slot : uint8_t {
  // The move emits its statements at the start of the program, before any compiled call.
  kSetUp,
  // The move emits its statements before an op, in a function or at the top level.
  kBeforeOp,
  // The move emits its statements where the generator would otherwise emit an op.
  kInsteadOfOp,
  // The move emits one of a compiled function's independent subgraphs, where the generator would
  // otherwise emit a chain of ops.
  kSubgraph,
  // The move wraps a sequence of ops, which it emits by calling its `Fill` callback.
  kAroundOps,
  // The move wraps a compiled call, which it emits by calling its `Fill` callback. The move must
  // emit a scope, such as `autocast`.
  kAroundCall,
  // The move emits its statements between a compiled call and that call's backward pass.
  kAfterCall,
  // The move differentiates the latest result, where the generator would otherwise do so.
  kInsteadOfBackward,
  // The move wraps a backward pass, which it emits by calling its `Fill` callback.
  kAroundBackward,
  // The move changes something between two calls of one compiled function, to test whether Dynamo's
  // guards notice.
  kBetweenCalls,
};

// Emits the statements that go inside a scope or a function.
using Fill = std::function<void()>;

// Emits a construct. Throws RuleError or ProgramError where the construct does not fit.
using MoveFunction = std::function<void(Builder&, const Fill&)>;

struct Move {
  Slot slot;
  const Feature* feature;
  // The probability that the generator tries this move at each position of the kind `slot`.
  double chance;
  MoveFunction make;
};

// The features and the moves that the files in program/ops and program/constructs have registered.
const std::vector<const Feature*>& all_features();
const std::vector<Move>& all_moves();

// The general features, which belong to no single construct, are defined here. The feature for a
// construct is defined in that construct's file under program/constructs.

inline constexpr Feature kRepeatCall{
    .name = "repeat_call",
    .share = 0.25,
    .description = "one compiled function called again after a change",
    .is_costly = true,
    .is_native = true};

inline constexpr Feature kScalarArgument{.name = "scalar_argument",
                                         .share = 0.25,
                                         .description = "Python numbers as arguments",
                                         .companion = &kRepeatCall,
                                         .is_native = true};

inline constexpr Feature kUnusedOutput{
    .name = "unused_output",
    .share = 0.06,
    .description = "outputs that get no gradient, and gradients between outputs",
    .is_native = true,
    .tests_no_kernels = true};

inline constexpr Feature kWrite{
    .name = "write", .share = 0.25, .description = "in-place ops and slice assignment"};

inline constexpr Feature kAliasing{.name = "aliasing",
                                   .share = 0.2,
                                   .description = "arguments and results that share memory",
                                   .companion = &kWrite,
                                   .is_native = true,
                                   .needs_dynamo = true};

inline constexpr Feature kLayout{
    .name = "layout",
    .share = 0.3,
    .description = "transposed, strided, expanded and channels-last inputs and cotangents",
    .is_native = true};

inline constexpr Feature kMixedDtypes{.name = "mixed_dtypes",
                                      .share = 0.25,
                                      .description = "operands of different dtypes",
                                      .is_native = true};

inline constexpr Feature kIntegerTensors{
    .name = "integers", .share = 0.1, .description = "programs on integer and bool tensors"};

inline constexpr Feature kComplexTensors{
    .name = "complex",
    .share = 0.05,
    .description = "complex tensors, and conversions to and from them"};

inline constexpr Feature kEdgeShapes{
    .name = "edge_shapes",
    .share = 0.4,
    .description = "sizes 0 and 1, equal sizes, vector widths and long axes",
    .is_native = true};

inline constexpr Feature kEdgeValues{
    .name = "edge_values",
    .share = 0.2,
    .description = "ties, exact bounds, signed zeros, tiny and huge values",
    .is_native = true};

inline constexpr Feature kBlocks{
    .name = "blocks",
    .share = 0.25,
    .description = "attention, conv-norm-activation and linear-activation blocks",
    .is_native = true};

inline constexpr Feature kSharedOperands{
    .name = "shared_operands",
    .share = 0.6,
    .description = "graphs whose ops share operands, for the scheduler to fuse and reorder",
    .is_for_inductor = true};

inline constexpr Feature kNearMiss{
    .name = "near_miss",
    .share = 0.45,
    .description = "the installed Inductor's rewrite patterns, with one thing changed",
    .is_for_inductor = true};

inline constexpr Feature kLargeSizes{
    .name = "large_sizes",
    .share = 0.08,
    .description = "long dims around Inductor's thresholds, up to millions of elements",
    .is_for_inductor = true};

inline constexpr Feature kFreezing{
    .name = "freezing",
    .share = 0.1,
    .description = "inference with a module whose weights Inductor turns into constants",
    .is_for_inductor = true,
    .needs_dynamo = true};

inline constexpr Feature kRejected{
    .name = "rejected",
    .share = 0.5,
    .description = "extra programs with a bad index, shape, dtype or write, which eager rejects",
    .is_for_inductor = true};

inline constexpr auto kGeneralFeatures =
    std::to_array({&kRepeatCall, &kScalarArgument, &kUnusedOutput, &kWrite, &kAliasing, &kLayout,
                   &kMixedDtypes, &kIntegerTensors, &kEdgeShapes, &kEdgeValues, &kBlocks,
                   &kSharedOperands, &kNearMiss, &kLargeSizes, &kFreezing, &kRejected});

}  // namespace gradiff
