#pragma once

// The native engines' autograd, which records operations on a tape and then differentiates them.
// The eager engine computes each operation as it is recorded. The native compiler uses the same
// tape, but collects the operations in a graph instead of computing them.

#include <boost/container/small_vector.hpp>
#include <functional>

#include "program/ir/program.h"
#include "runtime/native/aot/graph.h"

namespace gradiff::native {

class Tape;

// The autocast and grad modes. PyTorch keeps them for each thread, and scopes such as `autocast`
// and `no_grad` change them.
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
  // Whether PyTorch may have made this tensor's `.grad` share memory with the `gradient=` argument
  // of `backward` (the cotangent). A later accumulation would then overwrite that argument.
  bool grad_may_alias_cotangent = false;
  std::vector<Hook> hooks = {};
};

// A Var (variable) is a handle to a tensor on a tape. A Var with no tape stands for `None`.
struct Var {
  Tape* tape = nullptr;
  int id = -1;

  // Returns the tensor that this handle refers to. Adding a tensor to the tape invalidates the
  // reference.
  TensorImpl& impl() const;
  const RawTensorData* operator->() const { return impl().value.get(); }
  int rank() const { return static_cast<int>((*this)->shape.size()); }
  // A negative `dim` counts from the end. A scalar has size 1 along every dim.
  int size(int dim) const { return rank() == 0 ? 1 : (*this)->shape[dim < 0 ? dim + rank() : dim]; }
  bool operator==(const Var&) const = default;
};

// A set of dims as a bit mask, in which bit 0 is the first dim.
using Axes = unsigned;

// A hand-written backward formula for an op. Some ops need one because differentiating their
// primitives, though mathematically equal to PyTorch's formula, gives NaNs, infinities or zeros in
// other places.
struct Derivative {
  // Computes the gradient of an op's operand from the gradient of its result and the tensors that
  // the forward pass saved. It may return any floating dtype, and is not itself differentiated.
  Var (*formula)(const Derivative&, Var gradient, std::span<const Var> saved);
  // `axes` and `number` are parameters of the op that its backward formula needs, such as the dims
  // of a softmax or the exponent of a power.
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

  // How this node computes gradients: by differentiating a primitive, by a hand-written formula, or
  // by running a compiled backward graph. Such a graph takes the node's saved values and then its
  // outputs' gradients, and returns its inputs' gradients.
  std::variant<Call, Derivative, std::shared_ptr<const Graph>> step;
  // For each operand, the id of the tensor to which its gradient is sent, or kNoEdge if the operand
  // gets no gradient.
  boost::container::small_vector<int, 3> edges;
  // The values kept for the backward pass. A primitive saves its operands and then its result.
  boost::container::small_vector<RawTensor, 4> saved;
  int first_output = 0;
  int outputs = 1;
};

// Lists the autograd nodes that one backward pass must run, and the tensors that it reaches.
struct BackwardPlan {
  // The nodes to run, in reverse order of recording.
  std::vector<const GradNode*> nodes;
  // The ids of the tensors that receive a gradient. The tensors from which the backward pass starts
  // come first.
  std::vector<int> tensors;
  // The ids of the tensors whose gradients the backward pass returns: those that the caller asked
  // for (by default the leaves), and those marked with `retain_grad`.
  std::vector<int> sinks;
  // For each tensor id, whether that tensor's gradient must be computed on the way to the gradients
  // that the caller asked for.
  std::vector<bool> is_needed;
};

// Says how a backward pass is carried out: whether its operations are computed at once or traced
// into a graph, and under which autocast state.
struct BackwardRunner {
  Executor& executor;
  Autocast autocast;
  // When a backward pass is traced, this maps each tensor that the forward pass saved to the graph
  // input that stands for it. It is unset in an eager backward pass, which uses the tensors
  // directly.
  std::function<RawTensor(const RawTensor&)> to_executor = {};
  std::function<RawTensor(const Hook&, const RawTensor& gradient)> run_hook = {};
};

// A tape owns the tensors of one run, and records the autograd graph as primitives are applied.
class Tape {
 public:
  // `device` is the device whose PyTorch behaviour, such as its autocast rules, is imitated. It
  // need not be the device on which `executor` computes.
  Tape(Executor& executor, Device device);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  Executor& executor() const { return executor_; }
  Device device() const { return device_; }
  TensorImpl& operator[](int id) { return tensors_[id]; }
  const TensorImpl& operator[](int id) const { return tensors_[id]; }

  Var add(TensorImpl impl);
  Var apply(const Call& call, std::initializer_list<Var> operands);
  // Returns a tensor that holds the values of `value`. In the backward pass, the formula
  // `derivative` turns its gradient into a gradient for `operand`, and nothing is sent to `value`.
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
  // Runs the backward pass `plan`. `seeds` holds the gradient of each tensor from which the pass
  // starts. Returns the gradients of the tensors in `plan.sinks`, in that order.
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
