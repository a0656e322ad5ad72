#pragma once

// Autograd. The eager engine keeps one tape over an evaluator; the AOT engine traces a graph by
// keeping another over a tracer.

#include <boost/container/small_vector.hpp>
#include <functional>

#include "program/ir/program.h"
#include "runtime/native/aot/graph.h"

namespace gradiff::native {

class Tape;

// The thread-local state that scopes change.
struct Modes {
  bool autocast_on = false;
  DType autocast_dtype = DType::kBF16;
  bool cache_weights = true;
  bool grad = true;
  bool inference = false;

  Autocast autocast() const { return autocast_on ? Autocast(autocast_dtype) : std::nullopt; }
  bool records_grad() const { return grad && !inference; }
  bool operator==(const Modes&) const = default;
};

struct Hook {
  const Function* function;
  // The globals that it reads. Nothing is written in place, so their values can be kept.
  std::vector<std::pair<Name, Term>> captured;
};

// What PyTorch keeps on a tensor object.
struct Cell {
  Term value;
  bool requires_grad = false;
  bool leaf = true;
  bool view = false;
  bool has_views = false;
  bool retains_grad = false;
  Term grad = {};
  // Whether PyTorch may have made `grad` a view of the cotangent that the caller gave.
  bool grad_may_be_borrowed = false;
  std::vector<Hook> hooks = {};
};

// Names a cell. With no tape, it is `None`.
struct Var {
  Tape* tape = nullptr;
  int id = -1;

  // Valid until the tape next grows.
  Cell& cell() const;
  const TermData* operator->() const { return cell().value.get(); }
  int rank() const { return static_cast<int>((*this)->shape.size()); }
  // A negative `dim` counts from the end. A scalar has size 1 along any.
  int size(int dim) const { return rank() == 0 ? 1 : (*this)->shape[dim < 0 ? dim + rank() : dim]; }
  bool operator==(const Var&) const = default;
};

// A set of dims, as bits counted from the front.
using Axes = unsigned;

// A gradient that is stated as a formula. Differentiating an op's primitives gives the same real
// numbers, but not always the same NaNs, infinities and zeros as the formula that PyTorch uses.
struct Derivative {
  // Gives the operand's gradient, in any floating dtype. Nothing that it does is recorded.
  Var (*formula)(const Derivative&, Var gradient, std::span<const Var> saved);
  // Constants for the formula.
  Axes axes = 0;
  double number = 0;
  // Whether the formula gives back the gradient that it gets.
  bool is_identity = false;

  bool operator==(const Derivative&) const = default;
};

// A step that gradients flow back through: a primitive, a stated derivative or a compiled graph.
struct Record {
  static constexpr int kNoEdge = -1;

  // A graph maps `saved` and the outputs' gradients to the inputs' gradients.
  std::variant<Call, Derivative, std::shared_ptr<const Graph>> step;
  // For each operand, the cell that gets its gradient.
  boost::container::small_vector<int, 3> edges;
  // For a primitive, its operands and then its result.
  boost::container::small_vector<Term, 4> saved;
  int first_output = 0;
  int outputs = 1;
};

// The part of a tape that one backward pass runs.
struct Sweep {
  // Latest first.
  std::vector<const Record*> records;
  // Those that gradients reach, roots first.
  std::vector<int> cells;
  // Those of them whose gradient is asked for or kept.
  std::vector<int> sinks;
  // By cell: whether a gradient there can reach a sink.
  std::vector<bool> is_needed;
};

// How a sweep is run.
struct SweepRunner {
  Executor& executor;
  Autocast autocast;
  // Turns a value on the tape into one of the executor's.
  std::function<Term(const Term&)> lift = {};
  std::function<Term(const Hook&, const Term& gradient)> run_hook = {};
};

class Tape {
 public:
  // `device` is the one whose PyTorch is imitated. Kernels run wherever `executor` runs them.
  Tape(Executor& executor, Device device);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  Executor& executor() const { return executor_; }
  Device device() const { return device_; }
  Cell& operator[](int id) { return cells_[id]; }
  const Cell& operator[](int id) const { return cells_[id]; }

  Var add(Cell cell);
  Var apply(const Call& call, std::initializer_list<Var> operands);
  // A tensor with `value`'s values, whose gradient reaches `operand` by the derivative alone.
  Var with_derivative(Var value, Var operand, const Derivative& derivative,
                      std::initializer_list<Var> saved);
  void record(Record record) { records_.push_back(std::move(record)); }

  // The cast that autocast makes. A weight is cast once until the outermost autocast ends, so the
  // gradients of its uses are summed in the lower precision.
  Var autocast_to(Var var, DType dtype);
  void enter_autocast() { ++autocast_depth_; }
  void leave_autocast();

  // With no `targets`, gradients go to all leaves.
  Sweep plan(std::span<const Var> roots, std::span<const Var> targets) const;
  // One gradient for each sink, from one seed for each root.
  std::vector<Term> run(const Sweep& sweep, std::span<const Term> seeds,
                        const SweepRunner& runner) const;

  Modes modes;

 private:
  Executor& executor_;
  Device device_;
  std::vector<Cell> cells_;
  std::vector<Record> records_;
  int autocast_depth_ = 0;
  // Weights and their casts.
  std::vector<std::pair<Var, Var>> casts_;
};

inline Cell& Var::cell() const { return (*tape)[id]; }

}  // namespace gradiff::native
