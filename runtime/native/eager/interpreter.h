#pragma once

#include "runtime/native/eager/tape.h"

namespace gradiff::native {

// What a name stands for: a tensor, or a Python number.
using Bound = std::variant<Var, Value>;
// The names point into the program.
using Frame = std::vector<std::pair<const Name*, Bound>>;

// Runs statements one by one on a tape, with `compile` meaning nothing: the eager engine.
// Its methods throw Unsupported. The program must pass the checker.
class Interpreter {
 public:
  Interpreter(const Program& program, Tape& tape, Frame globals)
      : program_(program), tape_(tape), globals_(std::move(globals)) {}
  virtual ~Interpreter() = default;

  void run(std::span<const Statement> statements);
  // Runs `work` with these as the innermost function's names.
  void in_frame(Frame& locals, const std::function<void()>& work);
  // A local name hides a global one.
  const Bound& lookup(const Name& name) const;
  const Bound& global(const Name& name) const;
  Var tensor(const Value& name) const;
  void define(const Name& name, Bound bound);

 protected:
  virtual void execute(const Statement& statement);
  virtual void run_body(const Function& function) { run(function.body); }
  // One gradient for each of the sweep's sinks.
  virtual std::vector<Term> run_sweep(const Statement& statement, const Sweep& sweep,
                                      const Term& seed);

  void in_scope(const Statement& scope, const std::function<void()>& body);
  // The gradient after the hook, computed by `runner`'s executor.
  Term run_hook(const Hook& hook, const Term& gradient, const SweepRunner& runner) const;

  const Program& program() const { return program_; }
  Tape& tape() const { return tape_; }

 private:
  void apply_op(const Statement& statement);
  void act(const Statement& statement);
  void call(const Statement& statement);
  void differentiate(const Statement& statement);
  void add_hook(const Statement& statement);

  const Program& program_;
  Tape& tape_;
  Frame globals_;
  Frame* locals_ = nullptr;
};

// Adds the globals that a call of `function` reads, in its own body or in those that it calls.
void collect_globals(const Program& program, const Function& function, std::vector<Name>& names);

}  // namespace gradiff::native
