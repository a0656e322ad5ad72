#include "runtime/native/aot/segment.h"

#include "runtime/native/aot/partition.h"
#include "runtime/native/aot/passes.h"
#include "runtime/native/core/functional.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

using Names = std::vector<const Name*>;

void collect_names(std::span<const Statement> statements, Names& used, Names& defined) {
  for (const Statement& statement : statements) {
    for_each_use(statement, [&](const Name& name) { used.push_back(&name); });
    for (const Name& name : statement.results) defined.push_back(&name);
    collect_names(statement.body, used, defined);
  }
}

// Counts how often each name occurs in a list, in logarithmic time.
class Occurrences {
 public:
  explicit Occurrences(const Names& names) {
    for (const Name* name : names) sorted_.emplace_back(*name);
    std::ranges::sort(sorted_);
  }

  ptrdiff_t of(std::string_view name) const {
    const auto [first, end] = std::equal_range(sorted_.begin(), sorted_.end(), name);
    return end - first;
  }

 private:
  std::vector<std::string_view> sorted_;
};

// Traces statements into a graph. It behaves like the eager interpreter, except that it acts out
// the planted faults that mishandle a statement, such as ignoring `no_grad`.
class TracingInterpreter final : public Interpreter {
 public:
  TracingInterpreter(const Program& program, Tape& tape, Frame globals, Faults faults)
      : Interpreter(program, tape, std::move(globals)), faults_(faults) {}

 private:
  void execute(const Statement& statement) override {
    if (faults_.affects(Fault::kIgnoredNoGrad, *statement.op)) return run(statement.body);
    const bool skipped =
        faults_.affects(Fault::kIgnoredDetach, *statement.op) ||
        (faults_.affects(Fault::kDroppedCast, *statement.op) && statement["dtype"] == DType::kF64);
    if (!skipped || statement.results.empty()) return Interpreter::execute(statement);
    const Var x = tensor(statement["x"]);
    define(statement.results[0], reshape(x, x->shape));
  }

  Faults faults_;
};

void plant_gradient_faults(Graph& joint, const Faults& faults) {
  for (Graph::Node& node : joint.nodes) {
    if (!faults.has(Fault::kLostAccumulation) || node.call.as<Accumulate>() == nullptr) continue;
    node = {{Reshape{}, node.call.result}, {node.operands[0]}};
  }
}

}  // namespace

// Like Dynamo's guards, these hold everything that a traced graph depends on, such as input types
// and the autocast state. A later call reuses the graph only if its guards are equal.
struct Segment::Guards {
  struct Input {
    Type type = {};
    bool requires_grad = false;
    // Whether this input is a leaf tensor and not a view. Autocast caches its casts of such
    // tensors, so the answer changes the traced graph.
    bool is_weight = false;
    // The position of the first input that is the same tensor as this one. It keeps a graph that
    // was traced for f(x, x) from being reused for f(x, y).
    ptrdiff_t same_as = 0;
    Value number = {};

    bool operator==(const Input&) const = default;
  };

  Modes modes;
  Autocast assumed;
  std::vector<Input> inputs = {};

  bool operator==(const Guards&) const = default;
};

// The forward and backward graphs from one compilation of a segment (the statements between two
// graph breaks), with what is needed to connect them to the caller's tensors.
struct Segment::Artifact {
  // For each input of the forward graph, its position among the values that the compiled statements
  // read. A tensor that is passed twice is listed once, and Python numbers are left out.
  std::vector<size_t> primals = {};
  // The autograd flags, such as `requires_grad`, of each new tensor that the forward graph returns.
  // The tensors that require grad come first, and the next field counts them.
  std::vector<TensorImpl> results = {};
  int differentiable = 0;
  // For each variable that the compiled statements hand back to their caller, which tensor it gets.
  // The index counts through the forward graph's inputs and then through its results.
  std::vector<size_t> sources = {};
  Graph forward = {};
  std::shared_ptr<const Graph> backward = {};
};

Segment::Segment(const Program& program, const Function& function,
                 std::span<const Statement> statements, const CompilerOptions& options)
    : program_(program), statements_(statements), options_(options) {
  Names used;
  Names defined;
  collect_names(statements, used, defined);
  const Occurrences definitions(defined);
  std::vector<Name> globals;
  for (const Name* name : used) {
    if (const Function* callee = program.function(*name)) {
      collect_globals(program, *callee, globals);
    } else if (definitions.of(*name) == 0) {
      append_unique(inputs_, *name);
    }
  }
  free_inputs_ = inputs_.size();
  append(inputs_, std::move(globals));

  Names used_anywhere;
  Names defined_anywhere;
  collect_names(function.body, used_anywhere, defined_anywhere);
  const Occurrences uses_here(used);
  const Occurrences uses_anywhere(used_anywhere);
  outputs_ = filter(std::move(defined), [&](const Name* name) {
    return contains(function.returns, *name) || uses_anywhere.of(*name) > uses_here.of(*name);
  });
}

Segment::~Segment() = default;

bool Segment::run(Interpreter& caller, Tape& tape, Autocast assumed) {
  std::vector<Object> inputs;
  inputs.reserve(inputs_.size());
  for (const Name& name : inputs_) {
    inputs.push_back(inputs.size() < free_inputs_ ? caller.lookup(name) : caller.global(name));
    if (inputs.back() == Object(Var{})) throw Unsupported("a use of None");
  }
  Guards guards = guards_for(inputs, tape, assumed);
  auto entry = std::ranges::find_if(cache_, [&](const auto& each) { return each.first == guards; });
  const bool is_new = entry == cache_.end();
  if (is_new) entry = cache_.emplace(entry, std::move(guards), compile(inputs, tape, assumed));
  launch(entry->second, inputs, caller, tape);
  return is_new;
}

Segment::Guards Segment::guards_for(const std::vector<Object>& inputs, const Tape& tape,
                                    Autocast assumed) const {
  const Faults& faults = options_.faults;
  Guards guards{tape.modes, assumed};
  if (faults.has(Fault::kStaleAutocastGuard)) {
    guards = {{.grad = tape.modes.grad, .inference = tape.modes.inference}, std::nullopt};
  }
  for (const Object& input : inputs) {
    Guards::Input& guard = guards.inputs.emplace_back();
    if (const Var* var = std::get_if<Var>(&input)) {
      const TensorImpl& impl = var->impl();
      guard = {*impl.value, impl.requires_grad && !faults.has(Fault::kStaleGradGuard),
               impl.leaf && !impl.view, std::ranges::find(inputs, input) - inputs.begin()};
    } else {
      guard.number = faults.has(Fault::kStaleNumberGuard) ? Value(0) : std::get<Value>(input);
    }
  }
  return guards;
}

Segment::Artifact Segment::compile(const std::vector<Object>& inputs, const Tape& tape,
                                   Autocast assumed) const {
  Artifact artifact;
  Tracer tracer;
  Tape traced(tracer, tape.device());
  traced.modes = tape.modes;
  // If the caller is inside an autocast scope, the trace starts inside one too. Otherwise, leaving
  // a nested scope would wrongly clear autocast's cache of cast weights, which only leaving the
  // outermost scope does.
  if (tape.modes.autocast_on) traced.enter_autocast();

  std::vector<Var> primals;
  std::vector<Object> proxies;
  Frame locals;
  Frame globals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t first = std::ranges::find(inputs, inputs[i]) - inputs.begin();
    Object proxy = first < i ? proxies[first] : inputs[i];
    if (const Var* var = std::get_if<Var>(&inputs[i]); var != nullptr && first == i) {
      const TensorImpl& impl = var->impl();
      proxy = primals.emplace_back(
          traced.add({tracer.input(*impl.value), impl.requires_grad, impl.leaf, impl.view}));
      artifact.primals.push_back(i);
    }
    (i < free_inputs_ ? locals : globals).emplace_back(&inputs_[i], proxy);
    proxies.push_back(std::move(proxy));
  }

  TracingInterpreter interpreter(program_, traced, std::move(globals), options_.faults);
  std::vector<Var> outputs;
  interpreter.in_frame(locals, [&] {
    interpreter.run(statements_);
    for (const Name* name : outputs_) {
      const Var* var = std::get_if<Var>(&interpreter.lookup(*name));
      if (var == nullptr) throw Unsupported("a function that returns a number");
      outputs.push_back(*var);
    }
  });

  std::vector<Var> results;
  for (const bool requires_grad : {true, false}) {
    for (const Var output : outputs) {
      if (output.impl().requires_grad == requires_grad && !contains(primals, output))
        append_unique(results, output);
    }
    if (requires_grad) artifact.differentiable = static_cast<int>(results.size());
  }
  std::vector<Var> known = primals;
  append(known, results);
  for (const Var output : outputs)
    artifact.sources.push_back(std::ranges::find(known, output) - known.begin());

  std::vector<RawTensor> joint_outputs;
  std::vector<RawTensor> tangents;
  for (const Var result : results) {
    joint_outputs.push_back(result.impl().value);
    artifact.results.push_back(result.impl());
    if (result.impl().requires_grad) tangents.push_back(tracer.input(*result.impl().value));
  }
  const BackwardPlan plan = traced.plan(std::span(results).first(tangents.size()), primals);
  const std::vector<RawTensor> gradients = traced.run(plan, tangents, {tracer, assumed});
  for (const Var primal : primals) {
    const auto sink = std::ranges::find(plan.sinks, primal.id);
    RawTensor gradient = sink == plan.sinks.end() ? nullptr : gradients[sink - plan.sinks.begin()];
    if (!gradient && primal.impl().requires_grad && options_.faults.has(Fault::kZerosForNone)) {
      gradient = tracer.apply({Ramp{0, 0}, *primal.impl().value}, {});
    }
    joint_outputs.push_back(std::move(gradient));
  }

  Graph joint = tracer.finish(joint_outputs);
  plant_gradient_faults(joint, options_.faults);
  optimize(joint, options_);
  Partition parts = partition(joint, primals.size(), results.size(), options_);
  artifact.forward = std::move(parts.forward);
  artifact.backward = std::make_shared<const Graph>(std::move(parts.backward));
  return artifact;
}

void Segment::launch(const Artifact& artifact, const std::vector<Object>& inputs,
                     Interpreter& caller, Tape& tape) const {
  std::vector<Var> known =
      map_to_vector(artifact.primals, [&](size_t i) { return std::get<Var>(inputs[i]); });
  const std::vector<RawTensor> values = artifact.forward.run(
      tape.executor(), map_to_vector(known, [](Var primal) { return primal.impl().value; }));

  GradNode node{.step = artifact.backward, .outputs = artifact.differentiable};
  for (size_t i = 0; i < known.size(); ++i) {
    const bool gets_gradient = artifact.backward->outputs[i] != Graph::kAbsent;
    node.edges.push_back(gets_gradient ? known[i].id : GradNode::kNoEdge);
  }
  node.saved.assign(values.begin() + std::ssize(artifact.results), values.end());
  for (size_t i = 0; i < artifact.results.size(); ++i) {
    TensorImpl impl = artifact.results[i];
    impl.value = values[i];
    known.push_back(tape.add(std::move(impl)));
    if (i == 0) node.first_output = known.back().id;
  }
  if (node.outputs > 0) tape.add_node(std::move(node));
  for (size_t i = 0; i < outputs_.size(); ++i)
    caller.define(*outputs_[i], known[artifact.sources[i]]);
}

}  // namespace gradiff::native
