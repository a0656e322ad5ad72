#pragma once

// The native eager engine, which runs a program's statements one by one.

#include <functional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/native/eager/tape.h"

namespace gradiff::native {

// What a name in a program is bound to: a tensor or a Python number.
using Object = std::variant<Var, Value>;
// The names that one function call, or the top level, has bound. Each points into the program.
using Frame = std::vector<std::pair<const Name*, Object>>;

// Returns the tensor in `object`, which must not be a number. Throws Unsupported for `None`.
Var as_tensor(const Object& object);

// Runs statements on a tape, by the definitions in ops/ and constructs/, and ignores `compile`.
// The program must pass the checker. Any method may throw Unsupported.
class Interpreter {
 public:
  Interpreter(const Program& program, Tape& tape, Frame globals)
      : program_(program), tape_(tape), globals_(std::move(globals)) {}
  virtual ~Interpreter() = default;

  const Program& program() const { return program_; }
  Tape& tape() const { return tape_; }

  void run(std::span<const Statement> statements);
  // Runs a function's body in the current frame. The AOT engine overrides this to compile the body.
  virtual void run_body(const Function& function) { run(function.body); }
  // Runs a backward pass from the gradient `seed`, and returns one gradient for each of the plan's
  // sinks. The AOT engine overrides this for compiled autograd.
  virtual std::vector<RawTensor> run_backward(const BackwardPlan& plan, const RawTensor& seed);

  // Runs `work` with `locals` as the current function's frame.
  void in_frame(Frame& locals, const std::function<void()>& work);
  // Looks a name up in the current function's frame, and then among the globals.
  const Object& lookup(const Name& name) const;
  const Object& global(const Name& name) const;
  Var tensor(const Value& name) const;
  void define(const Name& name, Object object);

 protected:
  virtual void execute(const Statement& statement);
  // Enters a scope, calls `body` in place of the scope's own statements, and leaves the scope.
  void in_scope(const Statement& scope, const std::function<void()>& body);
  // Runs a hook on `runner`'s executor, and returns the gradient as the hook leaves it.
  RawTensor run_hook(const Hook& hook, const RawTensor& gradient,
                     const BackwardRunner& runner) const;

 private:
  void apply_op(const Statement& statement);

  const Program& program_;
  Tape& tape_;
  Frame globals_;
  Frame* locals_ = nullptr;
};

// Adds to `names` the globals that `function` reads, directly or through the functions it calls.
void collect_globals(const Program& program, const Function& function, std::vector<Name>& names);

}  // namespace gradiff::native
