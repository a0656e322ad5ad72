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

// An error in a program's syntax or types, with its position in the text.
class ProgramError : public InputError {
 public:
  ProgramError(const std::string& message, Location location, const Statement* statement = nullptr)
      : InputError(message), location_(location), statement_(statement) {}

  Location location() const { return location_; }
  // The offending statement within the checked program. Null for a syntax error.
  const Statement* statement() const { return statement_; }

 private:
  Location location_;
  const Statement* statement_;
};

enum class TensorId : uint32_t {};
enum class AutocastObjectId : uint32_t {};
enum class ObjectId : uint32_t {};
// What a name stands for: a tensor, a Python number, an autocast object or another object.
using Binding = std::variant<TensorId, Value, AutocastObjectId, ObjectId>;

// A Python object that holds tensors or numbers, such as an optimizer or a list.
struct Object {
  // The construct that made the object, and which sort of its objects this is, such as "list".
  const Op* maker;
  std::string sort;
  // The name that the object got when it was made.
  Name name;
  std::vector<Binding> items;
};

// Records that a gradient flows through an op that ran in the context `forward`, during a backward
// pass that runs in the context `backward`.
struct BackwardStep {
  const Op* op;
  DType dtype;
  Context forward;
  Context backward;
};

// What the checker has learnt from the statements so far, such as the tensors and the autograd
// graph. Which name refers to which tensor is kept in `Checker` instead.
struct Facts {
  GradGraph graph;
  std::vector<Tensor> tensors;
  std::vector<DType> autocast_objects;
  std::vector<Object> objects;
  // Describes the operands' types with which each opaque op first ran, by the op's first result.
  std::map<Name, std::string> opaque_operands;
  // The `module_hook` statements that have run, by the name of their module.
  std::multimap<Name, Statement> module_hooks;
  std::vector<BackwardStep> backward_steps;
  std::vector<Name> called_functions;
  bool compiled_autograd_flag = false;

  Tensor& operator[](TensorId id) { return tensors[static_cast<size_t>(id)]; }
  const Tensor& operator[](TensorId id) const { return tensors[static_cast<size_t>(id)]; }
};

// Runs a program on types instead of values. A function is checked anew at each call, since
// autocast and the arguments decide its types. A copy of a checker can try a statement without
// changing the original.
class Checker {
 public:
  // An observer is called before or after a statement, each time that the statement runs.
  using Observer = std::function<void(const Statement&, const Checker&)>;

  // The checker looks up functions in `program`, which must outlive the checker and may gain
  // functions meanwhile.
  Checker(const Program& program, Device device, Strictness strictness);
  void observe(Observer before, Observer after = {});

  // The `run` methods throw ProgramError for a statement that breaks a rule.
  void run(const Statement& statement);
  void run(const Block& block);
  void run_program();
  // Runs a declaration as if it had stood at the top of the program.
  void declare(const Statement& declaration);

  // Enters a scope without running its body, so that the generator can add statements one by one.
  // Returns the outer context, which the caller restores with `set_context`.
  Context enter(const Statement& scope);
  void set_context(Context context) { context_ = std::move(context); }

  // `resolve` and the public methods after it are for the code that checks a single op or
  // construct. They report a broken rule by throwing RuleError.
  Args::Argument resolve(const Param& param, const Value& value) const;
  const Binding* find(const Name& name) const;
  const Binding& binding(const Name& name) const;
  TensorId tensor_id(const Name& name) const;
  const Tensor& tensor(const Name& name) const { return facts_[tensor_id(name)]; }
  Tensor& tensor(const Name& name) { return facts_[tensor_id(name)]; }
  const Function& function(const Name& name) const;
  // The names that a statement could use here, in the order of their definition.
  std::vector<Name> visible_tensors() const;
  std::vector<Name> visible_autocast_objects() const;
  // Lists the objects that `maker` made, or all of them if it is null.
  std::vector<Name> visible_objects(const Op* maker = nullptr) const;
  // Returns the object with this name, which `maker` must have made.
  const Object& object(const Name& name, const Op& maker) const;
  Object& object(const Name& name, const Op& maker);
  // Binds the statement's result to a new object that the statement's construct has made.
  void define_object(const Statement& statement, std::string sort, std::vector<Binding> items);

  // Describes a new contiguous leaf tensor with a storage of its own, and enforces the limits on
  // size.
  Tensor fresh(TensorType type);
  TensorId add(Tensor tensor);
  // Binds the names of the statement's results. A statement must name all its results or none.
  void define_results(const Statement& statement, const std::vector<Binding>& results);
  // Runs the function's body in `context`, and ignores the function's wrappers.
  std::vector<Binding> invoke(const Function& function, const std::vector<Binding>& arguments,
                              Context context);
  // Rejects something that generated programs must avoid but a person may write, such as undefined
  // behaviour. Throws RuleError, naming `what`, if `hazard` is true and the checker is strict.
  void avoid(bool hazard, std::string_view what) const;

  const Context& context() const { return context_; }
  Facts& facts() { return facts_; }
  const Facts& facts() const { return facts_; }
  Device device() const { return device_; }
  bool is_strict() const { return strictness_ == Strictness::kStrict; }
  // The number of elements in all tensors that the program has made so far.
  int64_t element_total() const { return elements_; }
  bool in_function() const { return !frames_.empty(); }
  // Whether the innermost function defines the name, which then hides a global of that name.
  bool is_local(const Name& name) const;

 private:
  struct Entry {
    Name name;
    Binding binding;
    bool visible = true;
  };

  // The names that one function, or the top level, has defined.
  class Frame {
   public:
    const Entry* find(const Name& name) const;
    void add(Entry entry);
    // Hides every name from the one defined at position `first` onwards, so that later statements
    // cannot use them.
    void hide_from(size_t first);
    const std::vector<Entry>& entries() const { return entries_; }
    size_t size() const { return entries_.size(); }

   private:
    std::vector<uint32_t>::const_iterator position_by_name(const Name& name) const;

    std::vector<Entry> entries_;
    // Indices into `entries_`, sorted by the entry's name for binary search. This is not a map
    // because the generator copies checkers often, and a vector is much cheaper to copy.
    std::vector<uint32_t> by_name_;
  };

  Frame& frame() { return frames_.empty() ? globals_ : frames_.back(); }
  template <class Id>
  std::vector<Name> visible() const;
  void define(const Name& name, Binding binding);
  Args resolve(const Statement& statement) const;
  void avoid_side_effect(const Op& op) const;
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

// Checks the whole program and returns the checker's final state. Throws ProgramError.
Checker check(const Program& program, Device device, Strictness strictness);
// Checks the program leniently for the CPU, and for CUDA if that fails. Autocast gives different
// dtypes on the two devices, so a program may fit only one.
Checker check(const Program& program);
bool passes(const Program& program, Device device, Strictness strictness);

}  // namespace gradiff
