#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "program/check/context.h"
#include "program/check/grad_graph.h"
#include "program/ir/program.h"
#include "program/language/args.h"
#include "support/error.h"

namespace gradiff {

// A program is malformed at a certain place.
class ProgramError : public InputError {
 public:
  ProgramError(const std::string& message, Location location, const Statement* statement = nullptr)
      : InputError(message), location_(location), statement_(statement) {}

  Location location() const { return location_; }
  // Points into the checked program. Null for syntax errors.
  const Statement* statement() const { return statement_; }

 private:
  Location location_;
  const Statement* statement_;
};

enum class TensorId : uint32_t {};
enum class AutocastObjectId : uint32_t {};
// What a name stands for. A `Value` is a Python number.
using Binding = std::variant<TensorId, Value, AutocastObjectId>;

// A gradient flows through something that ran in `forward`, during a backward under `backward`.
struct BackwardStep {
  const Op* op;
  DType dtype;
  Context forward;
  Context backward;
};

// What the statements so far have set up, beyond names.
struct Facts {
  GradGraph graph;
  std::vector<Tensor> tensors;
  std::vector<DType> autocast_objects;
  // The `module_hook` statements of each module.
  std::multimap<Name, Statement> module_hooks;
  std::vector<BackwardStep> backward_steps;
  std::vector<Name> called_functions;
  bool compiled_autograd_flag = false;

  Tensor& operator[](TensorId id) { return tensors[static_cast<size_t>(id)]; }
  const Tensor& operator[](TensorId id) const { return tensors[static_cast<size_t>(id)]; }
};

// Runs a program on types instead of values. Functions are checked anew at each call, since
// autocast and the arguments decide their types. Copy it to try a statement out.
class Checker {
 public:
  // Called before and after each statement, each time that it runs.
  using Observer = std::function<void(const Statement&, const Checker&)>;

  // `program` supplies the functions. It must outlive the checker, and may grow meanwhile.
  Checker(const Program& program, Device device, Strictness strictness);
  void observe(Observer before, Observer after = {});

  // These throw ProgramError.
  void run(const Statement& statement);
  void run(const Block& block);
  void run_program();
  // Runs a declaration as if it had stood at the top of the program.
  void declare(const Statement& declaration);

  // For building a scope's body piecemeal: enters `scope` and returns the context outside.
  Context enter(const Statement& scope);
  void set_context(Context context) { context_ = std::move(context); }

  // The rest throws RuleError.
  Args::Argument resolve(const Param& param, const Value& value) const;
  const Binding* find(const Name& name) const;
  const Binding& binding(const Name& name) const;
  TensorId tensor_id(const Name& name) const;
  const Tensor& tensor(const Name& name) const { return facts_[tensor_id(name)]; }
  Tensor& tensor(const Name& name) { return facts_[tensor_id(name)]; }
  const Function& function(const Name& name) const;
  // In order of definition.
  std::vector<Name> visible_tensors() const;
  std::vector<Name> visible_autocast_objects() const;

  // A new contiguous leaf with a storage of its own.
  Tensor fresh(TensorType type);
  TensorId add(Tensor tensor);
  // Binds the statement's results. It may name none of them, or all.
  void define_results(const Statement& statement, const std::vector<Binding>& results);
  // Runs the function's body in `context`, paying no heed to its wrappers.
  std::vector<Binding> invoke(const Function& function, const std::vector<Binding>& arguments,
                              Context context);
  // Under Rigor::kStrict, throws RuleError if `hazard` holds.
  void avoid(bool hazard, std::string_view what) const;

  const Context& context() const { return context_; }
  Facts& facts() { return facts_; }
  const Facts& facts() const { return facts_; }
  Device device() const { return device_; }
  bool in_function() const { return !frames_.empty(); }
  // What the name means in the innermost function, before globals are consulted.
  bool is_local(const Name& name) const;

 private:
  struct Entry {
    Name name;
    Binding binding;
    bool visible = true;
  };
  using Frame = std::vector<Entry>;

  Frame& frame() { return frames_.empty() ? globals_ : frames_.back(); }
  template <class Id>
  std::vector<Name> visible() const;
  void define(const Name& name, Binding binding);
  Args resolve(const Statement& statement) const;
  void execute(const Statement& statement);
  void run_scope(const Statement& scope);

  const Program* program_;
  Device device_;
  Strictness strictness_;
  Observer before_;
  Observer after_;
  Context context_;
  Facts facts_;
  Frame globals_;
  std::vector<Frame> frames_;
  size_t executed_ = 0;
  int64_t elements_ = 0;
};

// The state after the whole program. Throws ProgramError.
Checker check(const Program& program, Device device, Strictness strictness);
// Lenient, and on whichever device the program fits: autocast gives them different dtypes.
Checker check(const Program& program);
bool passes(const Program& program, Device device, Strictness strictness);

}  // namespace gradiff
