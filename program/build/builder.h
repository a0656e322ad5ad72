#pragma once

#include <functional>
#include <vector>

#include "program/build/profile.h"
#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/language/domains.h"

namespace gradiff {

// Appends statements that pass the strict checker to a program. A statement that does not fit
// throws RuleError or ProgramError, and the nearest `attempt` then undoes all that was added within
// it.
class Builder final : public Draw {
 public:
  // Creates a builder that appends statements to `block`. `checker` holds the checker's state at
  // that point. New inputs and functions are added to `program`, whose names must be unique.
  Builder(Program& program, Checker checker, Block& block, const Profile& profile, Rng& rng);

  // Runs `step` up to `tries` times until it does not throw, and returns whether it succeeded.
  bool attempt(const std::function<void()>& step, int tries = 1);
  // If the program being built may use `feature`, runs `step` through `attempt` with this
  // probability. Returns whether `step` ran and succeeded.
  bool maybe(const Feature& feature, double probability, const std::function<void()>& step);
  // Returns true with this probability if the program being built may use `feature`, and false
  // otherwise. When it returns true, it records the feature as used.
  bool wants(const Feature& feature, double probability);

  // Appends the statement and returns the names of its results, which are made up if it has none.
  // The first result becomes the cursor, the tensor that the next op usually continues from.
  std::vector<Name> emit(Statement statement);
  // Emits an op that has one result, and returns that result.
  Ref apply(std::string_view op, std::vector<Value> positional, Keywords options = {});
  // Makes a statement whose first arguments are `leading` and whose others are random. It is not
  // emitted.
  Statement draw(const Op& op, const std::vector<Value>& leading = {});
  // Like `draw`, but `given` is asked for each argument by its position, and may leave any open.
  Statement draw_around(const Op& op, const std::function<std::optional<Value>(size_t)>& given);
  // Emits a random op for which `accept` holds, and returns that op. Ops are weighted by
  // `Profile::op_weights`, and `leading` fixes the op's first arguments.
  const Op& emit_any(const std::function<bool(const Op&)>& accept,
                     const std::vector<Value>& leading = {});
  void in_scope(Statement scope, const std::function<void()>& fill);
  // Runs `fill` in `context`, and returns the statements that it emits instead of appending them to
  // the program. The names that they define are forgotten, but new inputs and functions stay.
  Block detached(const Context& context, const std::function<void()>& fill);
  // Defines a tensor that serves as a parameter of the function being built, and returns its name.
  // Call it inside `Builder::detached`, at whose end the name is forgotten.
  Name placeholder(const std::function<Tensor(Checker&)>& make_tensor);

  Ref new_input(const Request& request);
  Ref declare(Statement declaration);
  // Emits ops that map the tensor's values into `range`, and returns their result.
  Ref confine(Ref tensor, Range range);

  Rng& rng() override { return rng_; }
  const Args& args() const override { return *args_; }
  int64_t size() override {
    return rng_.pick(state_.sizes.empty() ? profile_.sizes : state_.sizes);
  }
  Shape shape(Ranks ranks) override;
  DType beside(DType dtype) override;
  Value pick(const Input& input) override;
  Value supply(const Request& request) override;
  TensorType type_of(const Value& tensor) const override { return (*this)[tensor.name()].type(); }

  const Tensor& operator[](const Name& name) const { return state_.checker.tensor(name); }
  // Whether the argument is the name of a tensor. False for a literal number, and for the name of a
  // parameter that holds a number.
  bool is_tensor(const Value& argument) const;

  // Lists the tensors that may serve as operands here and for which `accept` holds.
  std::vector<Name> pool(const std::function<bool(const Tensor&)>& accept) const;
  // Chooses one of the tensors in `pool(accept)`. Throws RuleError if there is none.
  Ref any(const std::function<bool(const Tensor&)>& accept);
  // While `fill` runs, new dims get one of these sizes instead of the profile's.
  void with_sizes(std::vector<int64_t> sizes, const std::function<void()>& fill);
  // Keeps every existing tensor from being chosen as an operand. Call it inside
  // `Builder::detached`, at whose end those tensors become available again.
  void hide_pool();
  // Keeps one tensor from being chosen as an operand or returned.
  void reserve(const Name& name) { state_.reserved.push_back(name); }

  // The cursor is the name of the latest result, which the next op usually continues from. It may
  // be empty.
  Name& cursor() { return state_.cursor; }
  // The statements that have been emitted into the innermost scope or function.
  const Block& block() const { return *state_.block; }
  int ops_emitted() const { return state_.ops_emitted; }
  // Records that the program uses a setting, an optional pass or a pattern, by its name.
  void note_choice(const std::string& name) { append_unique(state_.choices, name); }
  const std::vector<std::string>& choices() const { return state_.choices; }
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
    // The tensors that must not be chosen as operands, such as the running statistics of a norm.
    std::vector<Name> reserved = {};
    std::vector<int64_t> sizes = {};
    int ops_emitted = 0;

    FeatureSet used_features = {};
    std::vector<std::string> choices = {};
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

// Gives a `tensor` declaration values within `range`, which must not be `Range::kAny`.
void draw_values_in(Statement& input, Range range);

// Gives a `tensor` declaration values that compilers and kernels often get wrong, such as ties,
// exact bounds and extremes.
void draw_edge_values(Statement& input, Rng& rng);

}  // namespace gradiff
