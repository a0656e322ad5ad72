#include "program/python/lifter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "program/check/checker.h"
#include "program/language/compilation.h"
#include "program/python/python_names.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr const char* kPickDevice = R"(
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False  # The CPU has no TF32.
)";

constexpr const char* kRepeatForCudaGraphs = R"(
def run():
    # CUDA graphs warm up in the first step, are recorded in the second, and replay from the third.
    _step()
    _step()
    return _step()
)";

bool may_use_cuda_graphs(const Program& program, const Target& target) {
  const auto is_about_graphs = [](const Setting& setting) {
    return setting.name.find("cudagraph") != std::string::npos;
  };
  if (!target.is_inductor()) return target.backend_record().always_uses_cuda_graphs;
  return target.mode == "reduce-overhead" || target.mode == "max-autotune" ||
         std::ranges::any_of(target.settings, is_about_graphs) ||
         compilation_of(program).has_cuda_graph_mode;
}

// Lists the names that the generated Python function `run()` must declare `global`, because it
// assigns them and the program's functions read them.
std::vector<Name> shared_names(const PythonWriter& out) {
  const auto is_instantiated = [](const Statement& each) {
    return bool(each.op->wrapper.instantiate);
  };
  std::vector<Name> shared;
  for (const Function* function : out.functions()) {
    const std::vector<Name> state = module_state(out.program(), *function);
    for (const Name& used : free_names(*function)) {
      const Function* callee = out.program().function(used);
      const bool made_by_run =
          callee == nullptr || std::ranges::any_of(callee->wrappers, is_instantiated);
      if (made_by_run && !contains(state, used)) append_unique(shared, used);
    }
  }
  return shared;
}

bool needs_seed(const PythonWriter& out) {
  return uses(out.program(), Trait::kRandom) && !out.target().omits_seed;
}

void write_set_up(PythonWriter& out) {
  if (const auto shared = shared_names(out); !shared.empty())
    out.line("global " + out.list(shared));
  if (needs_seed(out)) out.line("torch.manual_seed(0)");
  for (const Statement& declaration : out.program().declarations) {
    if (!declaration.has(Trait::kSetting)) out.write(declaration);
  }
  for (const Function* function : out.functions()) {
    for (const Statement& wrapper : function->wrappers) {
      if (const auto& instantiate = wrapper.op->wrapper.instantiate)
        instantiate(out, wrapper, *function);
    }
  }
  if (out.target().has_torch_reference()) out.line("inputs_are_made()");
}

std::string value_labelled(const std::string& label) {
  const std::vector<std::string> parts = split(label, '.');
  return python_name(parts[0]) + (parts.size() > 1 ? ".grad" : "");
}

std::string dictionary_of(const std::vector<Observed>& observed) {
  const auto entry = [](const Observed& each) {
    return fmt::format("\"{}\": {}", each.label, value_labelled(each.label));
  };
  return "{" + join(map_to_vector(observed, entry)) + "}";
}

std::string write_run(PythonWriter& out, const std::string& returned) {
  const Target& target = out.target();
  const bool may_use_gpu = target.device == Device::kCuda || target.picks_device;
  const bool has_cuda_graphs = may_use_gpu && may_use_cuda_graphs(out.program(), target);
  const bool repeats = has_cuda_graphs && target.device == Device::kCuda;
  out.suite(repeats ? "def _step():" : "def run():", [&] {
    write_set_up(out);
    // With CUDA graphs, PyTorch may overwrite a compiled call's outputs when it thinks that a new
    // iteration has begun. Marking the start makes the whole program count as one iteration.
    if (has_cuda_graphs) out.line("torch.compiler.cudagraph_mark_step_begin()");
    out.write(out.program().main);
    // The Python waits for the GPU before it returns, because an error in a kernel is raised only
    // then.
    if (may_use_gpu)
      out.line(fmt::format("torch.get_device_module({}).synchronize()", target.device_in_python()));
    if (!returned.empty()) out.line("return " + returned);
  });
  return out.take() + (repeats ? kRepeatForCudaGraphs : "");
}

std::string write_functions(PythonWriter& out) {
  for (const Function* function : out.functions()) {
    out.line("");
    out.define(*function);
  }
  return out.take();
}

// Adds the assignments of compiler settings to the top of the script. The user's `--config` comes
// last, so that it overrides the program's own settings.
void add_settings(PythonWriter& out) {
  if (needs_seed(out)) out.add_setting("torch._inductor.config.fallback_random = True");
  for (const Statement& declaration : out.program().declarations) {
    if (declaration.has(Trait::kSetting)) out.write(declaration);
  }
  for (const Setting& setting : out.target().settings) {
    if (!setting.is_native()) out.add_setting(setting.name + " = " + setting.value);
  }
}

std::string preamble(const PythonWriter& out, bool uses_functional) {
  const bool resolves_backend = !module_of_backend(out.target().backend).empty();
  std::string text = resolves_backend ? "import pkgutil\nimport torch\n" : "import torch\n";
  if (uses_functional) text += "import torch.nn.functional as F\n";
  for (const std::string& import : out.imports()) text += import + "\n";
  if (!out.settings().empty()) text += "\n" + join(out.settings(), "\n") + "\n";
  return text + (out.target().picks_device ? kPickDevice : "");
}

}  // namespace

std::vector<Observed> observed_tensors(const Checker& finished, const Program& program) {
  std::map<Name, int> defined_at;
  int last_backward = 0;
  for (const Block* block : {&program.declarations, &program.main}) {
    for_each_statement(*block, [&](const Statement& statement) {
      for (const Name& result : statement.results) defined_at[result] = statement.location.line;
    });
  }
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.has(Trait::kAccumulates)) last_backward = statement.location.line;
  });

  std::vector<Observed> observed;
  std::vector<Observed> gradients;
  for (const Name& name : finished.visible_tensors()) {
    const Tensor& tensor = finished.tensor(name);
    observed.push_back({name, tensor.is_gradient, defined_at[name]});
    if (!tensor.maybe_none && ((tensor.leaf && tensor.requires_grad()) || tensor.retains_grad)) {
      gradients.push_back({name + ".grad", true, last_backward});
    }
  }
  append(observed, std::move(gradients));
  return observed;
}

Lifted lift(const Program& program, const Target& target,
            const std::optional<std::vector<std::string>>& only) {
  const Checker finished = check(program);
  std::vector<const Function*> called;
  for (const Function& function : program.functions) {
    if (contains(finished.facts().called_functions, function.name)) called.push_back(&function);
  }

  PythonWriter out(program, target, std::move(called));
  out.checks_opaque_ops = target.runs_in_worker;
  const std::string run = write_run(out, only ? join(map_to_vector(*only, value_labelled))
                                              : dictionary_of(observed_tensors(finished, program)));
  const std::string functions = write_functions(out);
  add_settings(out);
  const bool uses_functional = (functions + run).find(" F.") != std::string::npos;
  const std::string helpers = out.helpers().empty() ? "" : join(out.helpers(), "\n") + "\n";
  return {preamble(out, uses_functional) + join(out.definitions(), "") + functions, helpers + run};
}

}  // namespace gradiff
