#pragma once

// The native engines' autograd. The eager engine records on a tape that evaluates each primitive,
// and the AOT engine traces a graph by recording on a tape that has a Tracer instead.

#include <boost/container/small_vector.hpp>
#include <functional>

#include "program/ir/program.h"
#include "runtime/native/aot/graph.h"

namespace gradiff::native {

class Tape;

// The autocast and grad modes, which PyTorch keeps per thread and scopes change.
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

// A function that was registered on a tensor with `register_hook`.
struct Hook {
  const Function* function;
  // The values of the globals that the hook reads. They can be captured at registration, because
  // the native engines never write to a tensor in place.
  std::vector<std::pair<Name, RawTensor>> captured;
};

// A tensor's values together with its autograd state, like PyTorch's class of the same name.
struct TensorImpl {
  RawTensor value;
  bool requires_grad = false;
  bool leaf = true;
  bool view = false;
  bool has_views = false;
  bool retains_grad = false;
  RawTensor grad = {};
  // Whether PyTorch may have made `grad` a view of the cotangent that was passed to `backward`.
  bool grad_may_alias_cotangent = false;
  std::vector<Hook> hooks = {};
};

// A Var (variable) is a handle to a tensor on a tape. A Var with no tape stands for `None`.
struct Var {
  Tape* tape = nullptr;
  int id = -1;

  // The returned reference is valid until another tensor is added to the tape.
  TensorImpl& impl() const;
  const RawTensorData* operator->() const { return impl().value.get(); }
  int rank() const { return static_cast<int>((*this)->shape.size()); }
  // A negative `dim` counts from the end. A scalar has size 1 along every dim.
  int size(int dim) const { return rank() == 0 ? 1 : (*this)->shape[dim < 0 ? dim + rank() : dim]; }
  bool operator==(const Var&) const = default;
};

// A set of dims as a bit mask, in which bit 0 is the first dim.
using Axes = unsigned;

// A hand-written backward formula. Differentiating an op's primitives gives the same real numbers
// as PyTorch's formula for the op, but not always the same NaNs, infinities and zeros.
struct Derivative {
  // The formula returns the operand's gradient in any floating dtype. Autograd does not record it.
  Var (*formula)(const Derivative&, Var gradient, std::span<const Var> saved);
  // `axes` and `number` are constants that the formula may read.
  Axes axes = 0;
  double number = 0;
  // Whether the formula returns the incoming gradient unchanged.
  bool is_identity = false;

  bool operator==(const Derivative&) const = default;
};

// A node of the autograd graph, like PyTorch's `grad_fn`. It differentiates a primitive, applies a
// hand-written formula or runs a compiled backward graph.
struct GradNode {
  static constexpr int kNoEdge = -1;

  // A compiled backward graph takes `saved` and then the outputs' gradients, and returns the
  // inputs' gradients.
  std::variant<Call, Derivative, std::shared_ptr<const Graph>> step;
  // Each operand's edge is the id of the tensor that gets its gradient, or kNoEdge.
  boost::container::small_vector<int, 3> edges;
  // The values kept for the backward pass. A primitive saves its operands and then its result.
  boost::container::small_vector<RawTensor, 4> saved;
  int first_output = 0;
  int outputs = 1;
};

// The part of a tape that one backward pass runs.
struct BackwardPlan {
  // The nodes to run, in reverse order of recording.
  std::vector<const GradNode*> nodes;
  // The ids of the tensors that a gradient reaches, starting with the roots.
  std::vector<int> tensors;
  // The ids of the reached tensors whose gradient is requested or retained.
  std::vector<int> sinks;
  // For each tensor id, whether a gradient at that tensor can flow on to a sink.
  std::vector<bool> is_needed;
};

// Says where and how a backward pass runs: at once in eager, or on a Tracer to be compiled.
struct BackwardRunner {
  Executor& executor;
  Autocast autocast;
  // Maps a value saved on the tape to the executor's version of it. If unset, values are used as
  // they are.
  std::function<RawTensor(const RawTensor&)> to_executor = {};
  std::function<RawTensor(const Hook&, const RawTensor& gradient)> run_hook = {};
};

// A tape owns the tensors of one run, and records the autograd graph as primitives are applied.
class Tape {
 public:
  // The tape imitates PyTorch's behaviour on `device`, wherever `executor` really runs its kernels.
  Tape(Executor& executor, Device device);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  Executor& executor() const { return executor_; }
  Device device() const { return device_; }
  TensorImpl& operator[](int id) { return tensors_[id]; }
  const TensorImpl& operator[](int id) const { return tensors_[id]; }

  Var add(TensorImpl impl);
  Var apply(const Call& call, std::initializer_list<Var> operands);
  // Returns a tensor with `value`'s values, whose gradient flows only to `operand`, by
  // `derivative`.
  Var with_derivative(Var value, Var operand, const Derivative& derivative,
                      std::initializer_list<Var> saved);
  void add_node(GradNode node) { nodes_.push_back(std::move(node)); }

  // Casts an operand as autocast does. A weight's cast is cached until the outermost autocast ends,
  // so the gradients of the weight's uses are summed in the lower precision.
  Var autocast_to(Var var, DType dtype);
  void enter_autocast() { ++autocast_depth_; }
  void leave_autocast();

  // Plans the backward pass from `roots` to `targets`, or to all leaves if `targets` is empty.
  BackwardPlan plan(std::span<const Var> roots, std::span<const Var> targets) const;
  // Runs a backward pass from one seed gradient for each root, and returns one gradient for each
  // sink.
  std::vector<RawTensor> run(const BackwardPlan& plan, std::span<const RawTensor> seeds,
                             const BackwardRunner& runner) const;

  Modes modes;

 private:
  Executor& executor_;
  Device device_;
  std::vector<TensorImpl> tensors_;
  std::vector<GradNode> nodes_;
  int autocast_depth_ = 0;
  // Autocast's weight cache, which pairs each weight with its cast.
  std::vector<std::pair<Var, Var>> casts_;
};

inline TensorImpl& Var::impl() const { return (*tape)[id]; }

}  // namespace gradiff::native
