#pragma once

#include <functional>
#include <vector>

#include "generators/profile.h"
#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/language/domains.h"

namespace gradiff {

// Appends statements that pass the strict checker. Whatever does not fit throws RuleError or
// ProgramError, and the nearest `attempt` takes back all that was added within it.
class Builder final : public Draw {
 public:
  // Continues from the state `checker`, appending to `block`. New inputs and functions go straight
  // into `program`, whose names must be unique.
  Builder(Program& program, Checker checker, Block& block, const Profile& profile, Rng& rng);

  // Runs `step` up to `tries` times, until it succeeds.
  bool attempt(const std::function<void()>& step, int tries = 1);
  // If the profile has `feature`, attempts `step` with this probability.
  bool maybe(Feature feature, double probability, const std::function<void()>& step);
  // The same test alone, for a choice that cannot fail.
  bool wants(Feature feature, double probability);

  // Names the statement's results, unless they have names, and moves the cursor to the first.
  std::vector<Name> emit(Statement statement);
  // For an op with one result.
  Ref apply(std::string_view op, std::vector<Value> positional, Keywords options = {});
  // Draws the arguments after `leading`.
  Statement draw(const Op& op, const std::vector<Value>& leading = {});
  // Emits a drawn op for which `accept` holds, by the profile's weights.
  const Op& emit_any(const std::function<bool(const Op&)>& accept,
                     const std::vector<Value>& leading = {});
  void in_scope(Statement scope, const std::function<void()>& fill);
  // Collects what `fill` emits in `context`, and then forgets it but for new inputs and functions.
  Block detached(const Context& context, const std::function<void()>& fill);
  // Adds a tensor that exists only while `detached` runs: a parameter to be.
  Name placeholder(const std::function<Tensor(Checker&)>& make_tensor);

  Ref new_input(const Request& request);
  Ref declare(Statement declaration);
  // Moves a tensor into the range.
  Ref confine(Ref tensor, Range range);

  Rng& rng() override { return rng_; }
  const Args& args() const override { return *args_; }
  int64_t size() override { return rng_.pick(profile_.sizes); }
  Shape shape(Ranks ranks) override;
  DType beside(DType dtype) override;
  Value pick(const Input& input) override;
  Value supply(const Request& request) override;
  TensorType type_of(const Value& tensor) const override { return (*this)[tensor.name()].type(); }

  const Tensor& operator[](const Name& name) const { return state_.checker.tensor(name); }
  // The tensors that may serve as operands and for which `accept` holds.
  std::vector<Name> pool(const std::function<bool(const Tensor&)>& accept) const;
  // One of those. Throws RuleError if there is none.
  Ref any(const std::function<bool(const Tensor&)>& accept);
  // Hides all tensors that exist by now, until `detached` returns.
  void hide_pool();

  // The latest result, which the next op likes to continue from. It may be empty.
  Name& cursor() { return state_.cursor; }
  // What has been emitted into the innermost scope or function.
  const Block& block() const { return *state_.block; }
  int ops_emitted() const { return state_.ops_emitted; }
  const FeatureSet& used_features() const { return state_.used_features; }
  const Checker& checker() const { return state_.checker; }
  const Context& context() const { return state_.checker.context(); }
  const Profile& profile() const { return profile_; }
  Program& program() { return program_; }
  NameSource& names() { return names_; }

 private:
  struct State {
    Checker checker;
    Block* block;
    Name cursor = {};
    // Indices, statistics and the like, which other ops must leave alone.
    std::vector<Name> reserved = {};
    int ops_emitted = 0;
    FeatureSet used_features = {};
  };

  void draw_values(Statement& input, const Request& request);
  void draw_layout(Statement& input, int rank);
  Ref adapt(Ref tensor, const Input& input);

  Program& program_;
  const Profile& profile_;
  Rng& rng_;
  NameSource names_;
  State state_;
  const Args* args_ = nullptr;
};

// Makes `input` hold values that compilers and kernels get wrong: ties, bounds, extremes.
void draw_edge_values(Statement& input, Rng& rng);

}  // namespace gradiff
