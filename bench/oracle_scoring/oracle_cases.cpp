// Writes the test cases on which bench/oracle scores gradiff's oracle. Each generated program gives
// cases with its real results, and further cases with an error planted in one compiled tensor. Each
// line of output is one case. It holds gradiff's verdict and the tensors, so that other comparison
// rules can judge exactly the same data.
#include <fmt/core.h>
#include <unistd.h>

#include <boost/algorithm/hex.hpp>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/shared_options.h"
#include "faults.h"
#include "generators/generate.h"
#include "generators/input_sets.h"
#include "oracles/comparison.h"
#include "oracles/structure.h"
#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/text/text.h"
#include "runtime/torch/engine.h"
#include "runtime/torch/samples/opinfo.h"
#include "support/console.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

constexpr int kInputSets = 4;

// Generator features that this benchmark turns off, because they multiply the compile time and do
// not affect rounding.
constexpr std::string_view kLeftOut =
    "-false_assumption,-compiled_autograd,-create_graph,-caught_error,-repeat_call,-graph_break,"
    "-several_backwards,-unused_output,-inner_backward,-compile_options,-autocast_object,"
    "-grad_flags,-tensor_hook,-module_hook,-checkpoint,-custom_function,-nested_call,-scalar_"
    "argument";

// Caches a trial's eager and float64 runs, so that judging many planted faults runs each only once.
class CachingTrial final : public Trial {
 public:
  explicit CachingTrial(std::unique_ptr<Trial> trial)
      : trial_(std::move(trial)), eager_(trial_->run(Side::kEager)) {}

  const Observations& eager() const { return eager_; }
  const std::vector<double>& float64_values(const std::string& label) { return runs_[{label, 0}]; }

  Observations run(Side side) override { return side == Side::kEager ? eager_ : trial_->run(side); }

  std::optional<Failure> run_in_float64(const Float64Request& request,
                                        const Float64Sink& sink) override {
    if (request.end_run > runs_made_) {
      Float64Request all{request.first_run, request.end_run, {}};
      all.on_unfollowed = [&](const std::string& label, const std::string& op) {
        unfollowed_[label] = op;
      };
      for (const TensorObservation& tensor : eager_.steps[0].tensors) {
        if (tensor.array) all.labels.push_back(tensor.label);
      }
      auto failure = trial_->run_in_float64(
          all, [&](const std::string& label, int run, std::span<const double> values) {
            runs_[{label, run}].assign(values.begin(), values.end());
          });
      if (failure) return failure;
      runs_made_ = request.end_run;
    }
    for (const std::string& label : request.labels) {
      if (unfollowed_.contains(label)) request.on_unfollowed(label, unfollowed_[label]);
      for (int run = request.first_run; run < request.end_run; ++run)
        sink(label, run, runs_[{label, run}]);
    }
    return std::nullopt;
  }

 private:
  std::unique_ptr<Trial> trial_;
  Observations eager_;
  std::map<std::pair<std::string, int>, std::vector<double>> runs_;
  std::map<std::string, std::string> unfollowed_;
  int runs_made_ = 0;
};

std::string hex(std::string_view bytes) {
  std::string text;
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(text));
  return text;
}

// Scales down the gradients that flow into each backward pass, so that all gradients become tiny.
Program with_tiny_cotangents(Program program) {
  for_each_statement(program.main, [&](const Statement& statement) {
    if (!statement.has(Trait::kDifferentiates)) return;
    if (statement["gradient"].is_none()) return;
    if (Statement* input = find_input(program, statement["gradient"].name()))
      (*input)["scale"] = 1e-5;
  });
  return program;
}

// Returns the program with the last slice of one input set to zero. Its results imitate a compiler
// bug in which a sum over that input's last dimension misses its last term.
Program with_dropped_term(Program program, Rng& rng) {
  if (program.declarations.empty()) return program;
  const Statement& input = rng.pick(program.declarations);
  if (!input.has(Trait::kSeeded) || !is_float(*find_dtype(input["dtype"].word())) ||
      input["shape"].items().empty())
    return program;
  Statement scope = make("no_grad");
  scope.body = {make("assign_at", {Ref{input.results[0]}, -1, -1, 0})};
  program.main.insert(program.main.begin(), std::move(scope));
  return program;
}

std::vector<Name> call_results(const Program& program) {
  std::vector<Name> names;
  for_each_statement(program.main, [&](const Statement& statement) {
    if (statement.has(Trait::kCall)) append(names, statement.results);
  });
  return names;
}

class Bench {
 public:
  Bench(Engine& engine, Target target, Path cache)
      : engine_(engine), target_(std::move(target)), cache_(std::move(cache)) {}

  // Prints benchmark cases for the program: its real results on several sets of inputs and, if
  // `with_faults`, results with planted errors. Returns false if it could print no case.
  bool run(const Program& program, bool with_faults, Rng& rng) {
    engine_.discard_compiled_code();
    std::vector<Program> sets = input_sets(program, kInputSets, target_.device, rng);
    sets[2] = with_tiny_cotangents(sets[2]);
    for (size_t set = 0; set < sets.size(); ++set) {
      CachingTrial trial(engine_.prepare(sets[set], target_));
      const std::optional<Observations> compiled =
          trial.eager().failure() ? std::nullopt : compiled_run(sets[set], trial);
      if (!compiled) return set > 0;
      const Judgement unmodified = report("none", sets[set], trial, *compiled);
      if (unmodified.diverges() || !with_faults) continue;
      if (set == 0) {
        for (const Fault& fault : tensor_faults())
          plant(fault.name, sets[set], trial, *compiled, rng,
                [&](const auto& t) { return fault.plant(*t.array, rng); });
        plant_dropped_term(sets[set], trial, *compiled, rng);
      } else if (set == 2) {
        plant("tiny gradient zeroed", sets[set], trial, *compiled, rng,
              [&](const TensorObservation& t) {
                return t.role == Role::kGradient ? zero_tiny_gradient(*t.array, rng) : std::nullopt;
              });
      }
    }
    return true;
  }

 private:
  using Planter = std::function<std::optional<Array>(const TensorObservation&)>;

  // Returns the results of the compiled run, cached on disk because compiling is slow. Returns
  // nothing if the run failed, was not compiled, or differs from eager in structure or random
  // state.
  std::optional<Observations> compiled_run(const Program& program, CachingTrial& trial) {
    const Path file = cache_ / content_name(print(program));
    Observations compiled = trial.eager();
    if (!std::filesystem::exists(file)) {
      const Observations real = trial.run(Side::kCompiled);
      const Step& step = real.steps[0];
      const bool comparable = !step.failure && real.calls_without_graph == 0 &&
                              !compare_structure(compiled.steps[0], step, {}) &&
                              step.random_state == compiled.steps[0].random_state;
      std::string bytes = comparable ? "+" : "";
      for (const TensorObservation& tensor : step.tensors)
        bytes += comparable && tensor.array ? tensor.array->bytes : "";
      write_file(file, bytes);
    }
    const std::string bytes = read_file(file, SIZE_MAX);
    if (bytes.empty()) return std::nullopt;
    size_t at = 1;
    for (TensorObservation& tensor : compiled.steps[0].tensors) {
      if (!tensor.array) continue;
      tensor.array->bytes = bytes.substr(at, tensor.array->bytes.size());
      at += tensor.array->bytes.size();
    }
    compiled.calls_without_graph = 0;
    return compiled;
  }

  void plant(std::string_view name, const Program& program, CachingTrial& trial,
             Observations compiled, Rng& rng, const Planter& planter) {
    std::vector<TensorObservation*> targets;
    for (TensorObservation& tensor : compiled.steps[0].tensors) {
      // Plant errors only in gradients and in the results of function calls, because compiled code
      // computes no other tensors.
      const bool computed =
          tensor.role == Role::kGradient || contains(call_results(program), tensor.label);
      if (computed && tensor.array && is_float(tensor.array->type.dtype))
        targets.push_back(&tensor);
    }
    rng.shuffle(targets);
    for (TensorObservation* tensor : targets) {
      if (std::optional<Array> faulty = planter(*tensor)) {
        tensor->array = std::move(faulty);
        report(name, program, trial, compiled);
        return;
      }
    }
  }

  void plant_dropped_term(const Program& program, CachingTrial& trial, const Observations& compiled,
                          Rng& rng) {
    const Program dropped = with_dropped_term(program, rng);
    if (!passes(dropped, target_.device, Strictness::kStrict)) return;
    const Observations other = engine_.prepare(dropped, target_)->run(Side::kEager);
    plant("dropped term", program, trial, compiled, rng,
          [&](const TensorObservation& tensor) -> std::optional<Array> {
            const TensorObservation* changed = find_tensor(other.steps[0], tensor.label);
            if (changed == nullptr || !changed->array ||
                changed->array->bytes ==
                    find_tensor(trial.eager().steps[0], tensor.label)->array->bytes)
              return std::nullopt;
            return changed->array;
          });
  }

  Judgement report(std::string_view fault, const Program& program, CachingTrial& trial,
                   const Observations& compiled) {
    Judgement judgement = judge(trial, trial.eager(), compiled);
    Json tensors = Json::array();
    for (const TensorObservation& tensor : compiled.steps[0].tensors) {
      const TensorObservation& eager = *find_tensor(trial.eager().steps[0], tensor.label);
      if (!tensor.array || tensor.array->bytes == eager.array->bytes ||
          judgement.verdict == Verdict::kAgree)
        continue;
      const std::vector<double>& truth = trial.float64_values(tensor.label);
      tensors.push_back({{"dtype", torch_name(tensor.array->type.dtype)},
                         {"eager", hex(eager.array->bytes)},
                         {"compiled", hex(tensor.array->bytes)},
                         {"truth", hex({reinterpret_cast<const char*>(truth.data()),
                                        truth.size() * sizeof(double)})}});
    }
    const Json line{{"fault", fault},
                    {"verdict", name_of(judgement.verdict)},
                    {"reason", judgement.reason},
                    {"program", print(program)},
                    {"tensors", tensors}};
    fmt::print("{}\n", line.dump(-1, ' ', false, Json::error_handler_t::replace));
    return judgement;
  }

  Engine& engine_;
  Target target_;
  Path cache_;
};

int run_bench(Options& options) {
  options.add("seed", "N", "the seed of the generated programs (default: 0)")
      .add("count", "N", "how many programs to make cases from (default: 100)")
      .add("faulty", "N",
           "how many programs also get planted faults, which are slow to judge (default: all)")
      .add("cache", "DIR", "where to cache compiled results (default: build/bench/cache)");
  // The default backend is the one before Inductor in the chain of backends. Like Inductor, it
  // rounds differently from eager, but it compiles far faster.
  const std::string backend(inductor_backend().simpler->name);
  add_target_options(options, backend);
  add_selection_options(options);
  add_torch_options(options);
  options.parse();
  PyTorch torch(read_torch_options(options));
  Target target = read_targets(options, {backend}).front();
  target.device = torch.device();
  torch.prepare(target);
  TorchEngine engine(torch);
  Selection selection = read_selection(options, torch.device());
  selection.select_features(kLeftOut);
  Console progress(STDERR_FILENO);
  const auto say = [&](const std::string& text) { progress.say(text); };
  const OpInfo opinfo = read_opinfo(torch.options().python, torch.device(), say);
  if (!opinfo.absence.empty()) say(opinfo.warning());
  selection.offer_opinfo(opinfo.ops, opinfo.absence);
  const Path cache =
      Path(options.text("cache", "build/bench/cache")) /
      fmt::format("{}-{}-{}", torch.info().version, name_of(target.device), target.backend);
  Bench bench(engine, with_quick_build(target), cache);
  const uint64_t wanted = options.count("count").value_or(100);
  const uint64_t faulty = options.count("faulty").value_or(wanted);
  for (uint64_t index = 0, done = 0; done < wanted; ++index) {
    Rng rng = rng_for(options.count("seed").value_or(0), index);
    done += bench.run(generate(selection, rng).program, done < faulty, rng) ? 1 : 0;
    progress.status(fmt::format("{} of {} programs, {} left out", done, wanted, index + 1 - done));
  }
  return 0;
}

}  // namespace
}  // namespace gradiff

int main(int argc, char** argv) {
  return gradiff::run_tool({argv + 1, argv + argc}, "Writes the cases that bench/oracle scores.\n",
                           gradiff::run_bench);
}
