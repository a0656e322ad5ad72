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
// The variables of one function call, or of the program's top level, with their values. The names
// are pointers into the Program, which must outlive the frame.
using Frame = std::vector<std::pair<const Name*, Object>>;

// Returns the tensor in `object`, which must not be a number. Throws Unsupported for `None`.
Var as_tensor(const Object& object);

// Runs a program's statements eagerly, and records their autograd graph on a tape. It ignores
// requests to compile. The program must pass the checker. Any method throws Unsupported if it meets
// something that the native engines do not implement.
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
  // Runs the backward pass `plan`, starting from the gradient `seed`, and returns the gradients of
  // the tensors in `plan.sinks`. The native compiler overrides this to imitate compiled autograd.
  virtual std::vector<RawTensor> run_backward(const BackwardPlan& plan, const RawTensor& seed);

  // Calls `work` with `locals` as the current local variables, and then restores the previous ones.
  void in_frame(Frame& locals, const std::function<void()>& work);
  // Looks a name up in the current function's frame, and then among the globals.
  const Object& lookup(const Name& name) const;
  const Object& global(const Name& name) const;
  Var tensor(const Value& name) const;
  void define(const Name& name, Object object);

 protected:
  virtual void execute(const Statement& statement);
  // Calls `body` with a scope statement, such as `autocast` or `no_grad`, in effect. The statements
  // nested in `scope` are not run unless `body` runs them.
  void in_scope(const Statement& scope, const std::function<void()>& body);
  // Calls a tensor's backward hook with `gradient`. Returns the hook's result, or `gradient` if the
  // hook returns nothing. `runner` decides whether the hook's ops are computed or traced.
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
