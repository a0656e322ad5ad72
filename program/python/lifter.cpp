#include "program/python/lifter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/python/distributions.h"
#include "program/python/python_names.h"
#include "program/python/spelling.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kAssumptionSetting = "torch._functorch.config.backward_pass_autocast";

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

class Writer {
 public:
  // `text` may span lines.
  void line(const std::string& text) {
    for (const std::string& part : split(text, '\n')) {
      text_ += part.empty() ? "\n" : std::string(depth_ * 4, ' ') + part + "\n";
    }
  }
  void suite(const std::string& header, const std::function<void()>& body) {
    line(header);
    const size_t before = text_.size();
    ++depth_;
    body();
    if (text_.size() == before) line("pass");
    --depth_;
  }
  std::string take() { return std::exchange(text_, ""); }

 private:
  std::string text_;
  size_t depth_ = 0;
};

class Lifter {
 public:
  Lifter(const Program& program, const Target& target) : program_(program), target_(target) {
    const std::vector<Name> called = check(program).facts().called_functions;
    for (const Function& function : program.functions) {
      if (contains(called, function.name)) functions_.push_back(&function);
    }
    for (const Function* function : functions_) {
      const Statement* compile = function->wrapper("compile");
      if (compile == nullptr) continue;
      append_unique(assumptions_, (*compile)["backward_autocast"]);
      traced_.push_back(function->name);
      append(traced_, names_reached(program_, *function));
    }
  }

  // Comes second, since the imports and helpers depend on what `run` uses.
  std::string definitions(const std::string& run) {
    for (const Function* function : functions_) define(*function);
    const std::string functions = out_.take();
    const auto mentions = [&](std::string_view text) {
      return functions.find(text) != std::string::npos || run.find(text) != std::string::npos;
    };
    std::string text = "import torch\n";
    if (mentions(" F.")) text += "import torch.nn.functional as F\n";
    if (mentions(" checkpoint(")) text += "from torch.utils.checkpoint import checkpoint\n";
    return text + settings() + (target_.picks_device ? kPickDevice : "") + functions;
  }

  std::string run(const std::vector<Observed>& observed) {
    const bool may_use_gpu = target_.device == Device::kCuda || target_.picks_device;
    const bool repeats = target_.device == Device::kCuda && may_use_cuda_graphs();
    out_.suite(repeats ? "def _step():" : "def run():", [&] {
      if (const auto shared = shared_names(); !shared.empty()) out_.line("global " + list(shared));
      if (uses(program_, Trait::kRandom)) out_.line("torch.manual_seed(0)");
      for (const Statement& input : program_.declarations) {
        if (!input.is("config")) write(input);
      }
      for (const Function* function : functions_) {
        if (function->wrapper("module") != nullptr) instantiate(*function);
      }
      if (target_.has_torch_reference()) out_.line("inputs_are_made()");
      // CUDA graphs reuse an output's memory in the next step, so all of `main` must be one step.
      if (may_use_gpu && may_use_cuda_graphs())
        out_.line("torch.compiler.cudagraph_mark_step_begin()");
      write(program_.main);
      // An error in a kernel shows only once the device has been waited for.
      if (may_use_gpu)
        out_.line(
            fmt::format("torch.get_device_module({}).synchronize()", target_.device_in_python()));
      out_.line("return {" + join(map_to_vector(observed, entry)) + "}");
    });
    return input_helpers() + out_.take() + (repeats ? kRepeatForCudaGraphs : "");
  }

 private:
  static std::string entry(const Observed& observed) {
    const std::vector<std::string> parts = split(observed.label, '.');
    return fmt::format("\"{}\": {}{}", observed.label, python_name(parts[0]),
                       parts.size() > 1 ? ".grad" : "");
  }

  bool may_use_cuda_graphs() const {
    const auto names_mode = [](const Function* function) {
      const Statement* compile = function->wrapper("compile");
      return compile != nullptr && (*compile)["mode"] == "reduce-overhead";
    };
    const auto is_about_graphs = [](const Setting& setting) {
      return setting.name.find("cudagraph") != std::string::npos;
    };
    if (!target_.is_inductor()) return target_.backend_record().always_uses_cuda_graphs;
    return target_.mode == "reduce-overhead" || target_.mode == "max-autotune" ||
           std::ranges::any_of(target_.settings, is_about_graphs) ||
           std::ranges::any_of(functions_, names_mode);
  }

  std::string name(const Name& name) const {
    return contains(attributes_, name) ? "self." + attribute(name) : python_name(name);
  }
  std::string attribute(const Name& input) const {
    return attribute_name(input, find_input(program_, input)->flag("parameter"));
  }
  std::string list(const std::vector<Name>& names) const {
    return join(map_to_vector(names, [&](const Name& each) { return name(each); }));
  }
  Spelling spell(const Statement& statement) const {
    return {statement, target_, [this](const Name& each) { return name(each); }};
  }

  // The inputs that a module uses without being passed them: its parameters and buffers.
  std::vector<Name> state_of(const Function& function) const {
    if (function.wrapper("module") == nullptr) return {};
    return filter(free_names(function),
                  [&](const Name& each) { return find_input(program_, each) != nullptr; });
  }

  // What `run` defines and functions read.
  std::vector<Name> shared_names() const {
    std::vector<Name> shared;
    for (const Function* function : functions_) {
      const std::vector<Name> state = state_of(*function);
      for (const Name& used : free_names(*function)) {
        const Function* callee = program_.function(used);
        const bool made_by_run = callee == nullptr || callee->wrapper("module") != nullptr;
        if (made_by_run && !contains(state, used)) append_unique(shared, used);
      }
    }
    return shared;
  }

  std::string settings() const {
    std::vector<std::string> lines;
    if (assumptions_.size() == 1 && assumptions_[0] != "same_as_forward") {
      lines.push_back(fmt::format("{} = {}", kAssumptionSetting,
                                  assumption_in_python(assumptions_[0], target_)));
    }
    if (uses(program_, Trait::kRandom)) {
      lines.emplace_back("torch._inductor.config.fallback_random = True");
    }
    for (const Statement& declaration : program_.declarations) {
      if (declaration.is("config")) append(lines, split(spell(declaration).text(), '\n'));
    }
    std::erase(lines, "");
    for (const Setting& setting : target_.settings) {
      if (!setting.is_native()) lines.push_back(setting.name + " = " + setting.value);
    }
    // `import torch` alone does not bind the config modules.
    std::vector<std::string> imports;
    for (const std::string& line : lines) {
      const size_t end = line.find(".config.");
      if (end < line.find(' '))
        append_unique(imports, "import " + line.substr(0, end) + ".config\n");
    }
    if (assumptions_.size() > 1)
      append_unique<std::string>(imports, "import torch._functorch.config\n");
    return join(imports, "") + (lines.empty() ? "" : "\n" + join(lines, "\n") + "\n");
  }

  std::string input_helpers() const {
    std::vector<std::string> helpers;
    for (const Statement& input : program_.declarations) {
      if (!input.is("tensor")) continue;
      const Distribution& distribution = distribution_named(input["values"].word());
      if (!distribution.call.starts_with("torch."))
        append_unique(helpers, std::string(rand_helper()));
      if (!distribution.helper.empty()) append_unique(helpers, distribution.helper);
    }
    return helpers.empty() ? "" : join(helpers, "\n") + "\n";
  }

  void define(const Function& function) {
    current_ = &function;
    out_.line("");
    if (function.wrapper("module") != nullptr) {
      define_module(function);
    } else if (function.wrapper("autograd") != nullptr) {
      define_custom(function);
    } else {
      if (const Statement* compile = function.wrapper("compile")) {
        out_.line(fmt::format("@torch.compile({})", spell(*compile).text()));
      }
      write_function(python_name(function.name), "", function);
    }
    current_ = nullptr;
  }

  static std::string header(const std::string& name, const std::string& receiver,
                            const std::vector<Name>& params) {
    std::vector<std::string> all = map_to_vector(params, python_name);
    if (!receiver.empty()) all.insert(all.begin(), receiver);
    return fmt::format("def {}({}):", name, join(all));
  }

  void write_function(const std::string& name, const std::string& receiver,
                      const Function& function,
                      const std::vector<std::string>& closing_lines = {}) {
    out_.suite(header(name, receiver, function.params), [&] {
      write(function.body);
      for (const std::string& line : closing_lines) out_.line(line);
      if (!function.returns.empty()) out_.line("return " + list(function.returns));
    });
  }

  void define_module(const Function& function) {
    const std::vector<Name> state = state_of(function);
    out_.suite(fmt::format("class {}(torch.nn.Module):", module_class_name(function.name)), [&] {
      out_.suite(header("__init__", "self", state), [&] {
        out_.line("super().__init__()");
        for (const Name& each : state) {
          out_.line(
              find_input(program_, each)->flag("parameter")
                  ? fmt::format("self.{} = {}", attribute(each), name(each))
                  : fmt::format("self.register_buffer(\"{}\", {})", attribute(each), name(each)));
        }
      });
      out_.line("");
      attributes_ = state;
      write_function("forward", "self", function);
      attributes_.clear();
    });
  }

  void instantiate(const Function& module) {
    const std::string instance =
        fmt::format("{}({})", module_class_name(module.name), list(state_of(module)));
    const Statement* compile = module.wrapper("compile");
    if (compile == nullptr || compile->flag("in_place")) {
      out_.line(name(module.name) + " = " + instance);
      if (compile == nullptr) return;
      out_.line(fmt::format("{}.compile({})", name(module.name), spell(*compile).text()));
    } else {
      out_.line(fmt::format("{} = torch.compile({}, {})", name(module.name), instance,
                            spell(*compile).text()));
    }
  }

  void define_custom(const Function& function) {
    const Statement& custom = *function.wrapper("autograd");
    const Spelling spelling = spell(custom);
    std::vector<std::string> closing;
    if (!custom.flag("materialize_grads")) closing.emplace_back("ctx.set_materialize_grads(False)");
    for (const auto& [param, method] :
         {std::pair{"dirty", "mark_dirty"}, {"save", "save_for_backward"}}) {
      const auto names =
          map_to_vector(custom[param].items(), [](const Value& v) { return v.name(); });
      if (!names.empty()) closing.push_back(fmt::format("ctx.{}({})", method, list(names)));
    }
    out_.suite(fmt::format("class {}(torch.autograd.Function):", name(function.name)), [&] {
      out_.line("@staticmethod");
      if (custom.flag("amp")) {
        out_.line(spelling.fill("@torch.amp.custom_fwd(device_type={device}") +
                  (custom.flag("cast_inputs") ? ", cast_inputs=torch.float32)" : ")"));
      }
      write_function("forward", "ctx", function, closing);
      out_.line("\n@staticmethod");
      if (custom.flag("amp"))
        out_.line(spelling.fill("@torch.amp.custom_bwd(device_type={device})"));
      out_.suite("def backward(ctx, *grads):", [&] {
        out_.line(spelling.fill(custom["save"].items().empty()
                                    ? "return {backward}(*grads)"
                                    : "return {backward}(*grads, *ctx.saved_tensors)"));
      });
    });
  }

  void write(const Block& block) {
    for (const Statement& statement : block) write(statement);
  }

  void write(const Statement& statement) {
    if (statement.op->form == Form::kScope) return write_scope(statement);
    const std::string results = statement.results.empty() ? "" : list(statement.results) + " = ";
    if (statement.is("call")) return write_call(statement, results);
    out_.line(results + spell(statement).text());
  }

  void write_scope(const Statement& scope) {
    if (scope.is("autocast") && scope.flag("manual")) {
      const std::string handle = fmt::format("_mode{}", manual_scopes_++);
      out_.line(handle + " = " + spell(scope).text());
      write(scope.body);
      out_.line(fmt::format("torch.amp.autocast_mode._exit_autocast({})", handle));
      --manual_scopes_;
      return;
    }
    out_.suite(spell(scope).text(), [&] { write(scope.body); });
    if (scope.is("try")) out_.suite("except (RuntimeError, IndexError):", [] {});
  }

  void write_call(const Statement& call, const std::string& results) {
    const Function& callee = *program_.function(call["function"].name());
    const std::string bracketed = spell(call)["arguments"];
    const std::string arguments = bracketed.substr(1, bracketed.size() - 2);
    std::string text =
        fmt::format("{}{}({})", name(callee.name),
                    callee.wrapper("autograd") != nullptr ? ".apply" : "", arguments);
    if (const Statement* checkpoint = callee.wrapper("checkpoint")) {
      text =
          fmt::format("checkpoint({}{}{}, use_reentrant={}{})", name(callee.name),
                      arguments.empty() ? "" : ", ", arguments, spell(*checkpoint)["use_reentrant"],
                      spell(*checkpoint).keywords({"preserve_rng_state"}));
    }
    // The assumption is read while the outermost compiled call is traced.
    const Statement* compile = callee.wrapper("compile");
    const bool outermost = current_ == nullptr || !contains(traced_, current_->name);
    if (compile == nullptr || !outermost || assumptions_.size() == 1 ||
        (*compile)["backward_autocast"] == "same_as_forward") {
      return out_.line(results + text);
    }
    out_.suite(fmt::format("with torch._functorch.config.patch(backward_pass_autocast={}):",
                           assumption_in_python((*compile)["backward_autocast"], target_)),
               [&] { out_.line(results + text); });
  }

  const Program& program_;
  const Target& target_;
  std::vector<const Function*> functions_;
  // Functions that may run inside a compiled one, itself included.
  std::vector<Name> traced_;
  std::vector<Value> assumptions_;
  const Function* current_ = nullptr;
  // Names that are spelled `self.name` for now.
  std::vector<Name> attributes_;
  int manual_scopes_ = 0;
  Writer out_;
};

}  // namespace

std::string assumption_in_python(const Value& assumption, const Target& target) {
  if (assumption.is<Word>()) return python_quote(assumption.word());
  const auto kwargs = [&](const Value& item) {
    const std::optional<DType> dtype = find_dtype(item.word());
    return fmt::format(
        R"({{"device_type": {}, {}}})", target.device_in_python(),
        dtype ? fmt::format(R"("dtype": torch.{})", torch_name(*dtype)) : R"("enabled": False)");
  };
  return "[" + join(map_to_vector(assumption.items(), kwargs)) + "]";
}

std::vector<Observed> observed_tensors(const Checker& finished, const Program& program) {
  std::map<Name, int> defined_at;
  int last_backward = 0;
  for (const Block* block : {&program.declarations, &program.main}) {
    for_each_statement(*block, [&](const Statement& statement) {
      for (const Name& result : statement.results) defined_at[result] = statement.location.line;
    });
  }
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.is("backward")) last_backward = statement.location.line;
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
  Lifter lifter(program, target);
  std::string run =
      lifter.run(filter(observed_tensors(check(program), program), [&](const Observed& each) {
        return !only || contains(*only, each.label);
      }));
  return {lifter.definitions(run), std::move(run)};
}

}  // namespace gradiff
