#pragma once

// Features and moves, which connect the constructs to the generator. Each generated program gets a
// random subset of the features. The generator passes through slots as it builds the program, and
// in each slot it offers a turn to the moves whose features the program has.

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
  // The share of programs that may use the feature.
  double share;
  std::string_view description;
  // Another feature without which this one seldom goes wrong, and which is often drawn with it.
  const Feature* companion = nullptr;
  // The feature multiplies the time of a compile, and tests Dynamo or AOTAutograd more than
  // Inductor. Programs that are aimed at Inductor have little of it.
  bool is_costly = false;
  // The native engines can run programs with this feature.
  bool is_native = false;
  // The feature can make an op run twice, which changes a result only if the op is random.
  bool may_recompute = false;
  // What the feature finds lies in AOTAutograd, whichever backend generates the kernels.
  bool tests_no_kernels = false;
};

using FeatureSet = std::vector<const Feature*>;

enum class Slot : uint8_t {
  // At the start of the program, before anything compiled is called.
  kSetUp,
  // Before an op, in a function or at the top level.
  kBeforeOp,
  // In place of an op.
  kInsteadOfOp,
  // Around a run of ops, which the move's `fill` emits.
  kAroundOps,
  // Around a compiled call, which the move's `fill` emits. The move must be a scope.
  kAroundCall,
  // Between a compiled call and its backward pass.
  kAfterCall,
  // Around a backward pass, which the move's `fill` emits.
  kAroundBackward,
  // Between two calls of one compiled function, where Dynamo's guards must notice any change.
  kBetweenCalls,
};

// Emits the statements that go inside a scope or a function.
using Fill = std::function<void()>;

// Emits a construct. Throws RuleError or ProgramError where the construct does not fit.
using MoveFunction = std::function<void(Builder&, const Fill&)>;

struct Move {
  Slot slot;
  const Feature* feature;
  // The probability that the move is tried when the generator reaches its slot.
  double chance;
  MoveFunction make;
};

// The features and the moves that the files in program/ops and program/constructs have registered.
const std::vector<const Feature*>& all_features();
const std::vector<Move>& all_moves();

// The features below belong to no single construct. A construct's file defines its own.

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
                                   .is_native = true};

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

inline constexpr auto kGeneralFeatures =
    std::to_array({&kRepeatCall, &kScalarArgument, &kUnusedOutput, &kWrite, &kAliasing, &kLayout,
                   &kMixedDtypes, &kIntegerTensors, &kEdgeShapes, &kEdgeValues, &kBlocks});

}  // namespace gradiff
