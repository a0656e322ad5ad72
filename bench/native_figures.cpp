// Measures how well the native engines agree with PyTorch and with each other, and how fast they
// are.
#include <fmt/core.h>
#include <unistd.h>

#include <map>

#include "cli/commands.h"
#include "cli/shared_options.h"
#include "fuzz/search/native_selection.h"
#include "fuzz/search/proposer.h"
#include "generators/generate.h"
#include "generators/profile.h"
#include "program/build/builder.h"
#include "program/check/assumption.h"
#include "program/python/lifter.h"
#include "program/text/text.h"
#include "runtime/engine_pool.h"
#include "runtime/native/engine.h"
#include "runtime/torch/engine.h"
#include "runtime/torch/standalone.h"
#include "support/clock.h"
#include "support/console.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/confirm/eager_causes.h"
#include "triage/confirm/judge.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

constexpr std::string_view kUsage = R"(Usage: native_figures WHAT [OPTIONS]

  match     compare the native eager engine with eager PyTorch on generated programs
  corners   compare them on one op at a time, with zeros, ties, extremes, infinities and NaNs
  predict   score the native engines at predicting which programs diverge in PyTorch because the
            compiler assumes the wrong autocast for their backward pass
  picks     count such divergences in ordinary programs and in those that the native engines pick
  quiet     count false alarms between the native engines, with no fault and no wrong assumption
  speed     time the native engines and PyTorch on 8-op programs over 16x16 tensors
)";

class Measures {
 public:
  explicit Measures(const Options& options)
      : options_(options), seed_(options.count("seed").value_or(1)) {}

  void match() {
    const Selection selection = select("");
    against_torch([&](uint64_t index) { return draw(selection, index); });
  }

  void corners() {
    const std::vector<std::string> named = split(options_.text("ops"), ',');
    const auto ops = filter(all_ops(), [&](const Op* op) {
      return has_native_definition(*op) && (!options_.has("ops") || contains(named, op->name));
    });
    if (ops.empty()) throw InputError("--ops: none of these has a native definition");
    against_torch([&](uint64_t index) {
      Rng rng = rng_for(seed_, index);
      return at_corners(*ops[index % ops.size()], options_.count("then").value_or(0), rng);
    });
  }

  void quiet() {
    const Selection selection = select("-false_assumption");
    const auto program_at = [&](uint64_t index) { return draw(selection, index); };
    tally(program_at, 100000, [&](const Program& program) {
      // Skip a program whose backward may run under another autocast state than the compiler
      // assumed. Such a program can really diverge, and this benchmark counts false alarms.
      if (may_assume_falsely(program, Device::kCpu)) return Judgement{Verdict::kInvalid};
      Judgement judgement = judge(native_, program, {});
      if (judgement.diverges()) save_mismatch(program, judgement);
      return judgement;
    });
  }

  void predict() {
    TorchEngine torch(pytorch());
    const uint64_t half = options_.count("count").value_or(400) / 2;
    const Selection selection = select("autocast=2,false_assumption=6,-compiled_autograd");
    // `counts[a][b]` is the number of programs for which "PyTorch diverges" is `a` and "the native
    // engines diverge" is `b`.
    std::array<std::array<double, 2>, 2> counts{};
    const auto total = [&](bool diverges) { return counts[diverges][0] + counts[diverges][1]; };
    int compiled = 0;
    for (uint64_t index = 0; total(false) < half || total(true) < half; ++index) {
      const Program program = draw(selection, index);
      if (!may_assume_falsely(program, Device::kCpu)) continue;
      const Judgement predicted = judge(native_, program, {});
      if (predicted.verdict == Verdict::kSkipped) continue;
      const Judgement real = judge(torch, program, {});
      ++compiled;
      if (!(real.agrees() || real.diverges()) || total(real.diverges()) == half) continue;
      // The native engines predict only divergences caused by a false autocast assumption. If the
      // program still diverges once the assumption is made true, it shows another bug, so skip it.
      if (real.diverges() && judge(torch, with_backward_outside_autocast(program), {}).diverges())
        continue;
      ++counts[real.diverges()][predicted.diverges()];
      if (real.diverges() != predicted.diverges())
        save_mismatch(program, real.diverges() ? real : predicted);
      progress_.status(fmt::format("{} agree and {} diverge", total(false), total(true)));
    }
    fmt::print("It took {} programs with a false assumption to fill both halves.\n", compiled);
    const double hits = counts[1][1];
    fmt::print("{} programs, {} diverging on aot_eager: precision {:.1f}%, recall {:.1f}%\n",
               2 * half, half, 100 * hits / (hits + counts[0][1]), 100 * hits / total(true));
  }

  void picks() {
    TorchEngine torch(pytorch());
    const uint64_t count = options_.count("count").value_or(100);
    const Proposer proposer(Selection(), {}, true);
    for (const bool is_picked : {false, true}) {
      int shown = 0;
      for (uint64_t index = 0; index < count; ++index) {
        Rng rng = rng_for(seed_, index);
        const auto picked = is_picked ? proposer.sensitive(rng) : std::nullopt;
        const Program program = picked ? *picked : proposer.fresh(rng).program;
        shown += may_assume_falsely(program, Device::kCpu) &&
                 judge(torch, program, {}).diverges() &&
                 judge(torch, with_backward_outside_autocast(program), {}).agrees();
      }
      fmt::print("{}: {} of {} programs\n", is_picked ? "picked" : "ordinary", shown, count);
    }
  }

  void speed() {
    std::vector<Program> programs(options_.count("count").value_or(100));
    Rng rng(seed_);
    for (Program& program : programs) program = chain(rng);
    TorchEngine torch(pytorch());
    const auto differential = [&](Engine& engine, int rounds) {
      const Stopwatch watch;
      for (int round = 0; round < rounds; ++round) {
        for (const Program& program : programs) judge(engine, program, {});
      }
      return static_cast<double>(programs.size()) * rounds / watch.seconds();
    };
    differential(native_, 1);
    judge(torch, programs[0], {});
    const double native_rate = differential(native_, 50);
    const double torch_rate = differential(torch, 1);
    const double native_eager = native_eager_seconds(programs);
    const double torch_eager = torch_eager_seconds(programs);
    fmt::print("eager: native {:.1f} us, PyTorch {:.1f} us: {:.1f} times as fast\n",
               native_eager * 1e6, torch_eager * 1e6, torch_eager / native_eager);
    fmt::print(
        "differential runs a second: native {:.0f}, aot_eager {:.2f}: {:.0f} times the rate\n",
        native_rate, torch_rate, native_rate / torch_rate);
  }

 private:
  static constexpr int kEagerRounds = 100;

  PyTorch& pytorch() {
    torch_.emplace(TorchOptions{choose_python(options_.text("python")), Device::kCpu});
    torch_->prepare({});
    return *torch_;
  }

  static Selection select(std::string_view features) {
    Selection selection;
    selection.select_features(features);
    return native_subset(selection);
  }

  Program draw(const Selection& selection, uint64_t index) const {
    Rng rng = rng_for(seed_, index);
    return generate(selection, rng).program;
  }

  void save_mismatch(const Program& program, const Judgement& judgement) const {
    if (!options_.has("out")) return;
    write_file(Path(options_.text("out")) / (content_name(print(program)) + ".prog"),
               "# " + judgement.reason + "\n" + print(program));
  }

  // Judges programs until `wanted` of them were neither skipped nor invalid, and prints the
  // verdicts.
  void tally(const std::function<Program(uint64_t index)>& program_at, uint64_t wanted,
             const std::function<Judgement(const Program&)>& judge_one) {
    wanted = options_.count("count").value_or(wanted);
    std::map<std::string_view, int> verdicts;
    for (uint64_t index = 0, done = 0; done < wanted; ++index) {
      const Program program = program_at(index);
      const Judgement judgement = judge_one(program);
      ++verdicts[name_of(judgement.verdict)];
      if (judgement.verdict != Verdict::kSkipped && judgement.verdict != Verdict::kInvalid) ++done;
      progress_.status(fmt::format("{} of {} programs", done, wanted));
    }
    for (const auto& [verdict, count] : verdicts) fmt::print("{:>8} {}\n", count, verdict);
  }

  // Runs programs on the native engines and on eager PyTorch, and prints how often they agree. A
  // program that diverges for no known cause is saved in the --out folder, if there is one.
  void against_torch(const std::function<Program(uint64_t index)>& program_at) {
    const Target target{.backend = std::string(native_backend().name), .reference = "torch"};
    EnginePool pool({choose_python(options_.text("python")), Device::kCpu}, {target});
    const std::unique_ptr<Engine> engine = pool.make_engine();
    std::map<std::string_view, int> causes;
    tally(program_at, 10000, [&](const Program& program) {
      const std::unique_ptr<Trial> trial = engine->prepare(program, target);
      const Observations eager = trial->run(Side::kEager);
      if (eager.failure()) return Judgement{Verdict::kInvalid};
      Judgement judgement = judge(*trial, eager, trial->run(Side::kCompiled));
      if (!judgement.diverges()) return judgement;
      const auto cause = eager_inconsistency(*engine, program, judgement, target);
      ++causes[cause.value_or("no known cause")];
      if (!cause) save_mismatch(program, judgement);
      return judgement;
    });
    for (const auto& [cause, count] : causes) fmt::print("{:>8} diverge: {}\n", count, cause);
  }

  // Builds a program of `op`, `further_ops` random ops and a backward pass, each of which may run
  // under autocast. Most inputs get edge values such as zeros, infinities and NaNs.
  static Program at_corners(const Op& op, uint64_t further_ops, Rng& rng) {
    const Selection selection = select("");
    Profile profile = draw_profile(selection, rng);
    profile.grad_share = 0.8;
    profile.usual_elements = 200;
    Program program;
    Builder b(program, Checker(program, Device::kCpu, Strictness::kStrict), program.main, profile,
              rng);
    const auto emit = [&](const std::function<void()>& fill) {
      if (rng.chance(0.8)) return fill();
      b.in_scope(make("autocast", {rng.pick({DType::kBF16, DType::kF16})}), fill);
    };
    if (!b.attempt([&] { emit([&] { b.emit(b.draw(op)); }); }, 50)) return program;
    const auto any_op = [&] { b.emit_any(has_native_definition); };
    for (uint64_t i = 0; i < further_ops; ++i) b.attempt([&] { emit(any_op); }, 10);
    if (const Name result = b.cursor(); b[result].requires_grad()) {
      const Ref cotangent =
          b.declare(make_input(program, b.names().next("x"), b[result].type(), false));
      b.attempt([&] { emit([&] { b.emit(make("backward", {Ref{result}, cotangent})); }); });
    }
    for (Statement& input : program.declarations) {
      if (!input.has(Trait::kSeeded) || !is_float(find_dtype(input["dtype"].word()).value()))
        continue;
      if (rng.chance(0.25)) {
        input["values"] = rng.pick({"nonfinite", "nonfinite", "nonfinite", "zeros", "ones"});
      } else if (rng.chance(0.6)) {
        draw_edge_values(input, rng);
      }
    }
    return program;
  }

  // Builds a chain of eight float32 ops with a backward pass. Half of the chains run under
  // autocast.
  static Program chain(Rng& rng) {
    constexpr std::array kSteps{"matmul({}, w)",      "linear({}, w)",
                                "add({}, x)",         "mul({}, x)",
                                "relu({})",           "gelu({})",
                                "tanh({})",           "sigmoid({})",
                                "softmax({}, -1)",    "layer_norm({}, [16])",
                                "transpose({}, 0, 1)"};
    std::string body;
    for (int i = 0; i < 8; ++i) {
      const std::string step = kSteps.at(rng.below(kSteps.size()));
      body += fmt::format("t{} = {}\n", i + 1, replace_all(step, "{}", fmt::format("t{}", i)));
    }
    return parse(fmt::format(R"(gradiff 1
a = tensor(f32, [16, 16], normal, seed=1, requires_grad)
b = tensor(f32, [16, 16], normal, seed=2, scale=0.25, requires_grad)
c = tensor(f32, [16, 16], normal, seed=3)
def f(t0, x, w) compile(backward_autocast=off) {{
{}return t8
}}
autocast({}) {{
y = f(a, a, b)
}}
backward(y, c)
)",
                             body, rng.chance(0.5) ? "bf16" : "off"));
  }

  // Returns the mean seconds that a program takes on the native eager engine. The time includes
  // copying inputs and results, but not generating the random inputs.
  double native_eager_seconds(const std::vector<Program>& programs) {
    double seconds = 0;
    for (const Program& program : programs) {
      const std::unique_ptr<Trial> trial = native_.prepare(program, {});
      trial->run(Side::kEager);
      const Stopwatch watch;
      for (int round = 0; round < kEagerRounds; ++round) trial->run(Side::kEager);
      seconds += watch.seconds();
    }
    return seconds / kEagerRounds / static_cast<double>(programs.size());
  }

  // Returns the mean seconds that a program takes in eager PyTorch. The programs run in a plain
  // Python process, not in gradiff's worker, and generating their random inputs is not timed.
  double torch_eager_seconds(const std::vector<Program>& programs) const {
    const TemporaryFolder folder;
    for (size_t i = 0; i < programs.size(); ++i) {
      write_file(folder.path() / fmt::format("{}.py", i), lift_script(programs[i], {}));
    }
    const Path result = folder.path() / "seconds";
    const std::string command = fmt::format(
        "{} {} {} {} > {}", shell_quote(torch_->options().python),
        shell_quote(GRADIFF_SOURCE_DIR "/bench/plain_pytorch/time_eager.py"),
        shell_quote(folder.path().string()), kEagerRounds, shell_quote(result.string()));
    if (std::system(command.c_str()) != 0) throw EnvironmentError("time_eager.py failed");
    return std::stod(read_file(result, SIZE_MAX));
  }

  const Options& options_;
  uint64_t seed_;
  NativeEngine native_{Device::kCpu};
  std::optional<PyTorch> torch_;
  Console progress_{STDERR_FILENO};
};

int run_bench(Options& options) {
  options.add("seed", "N", "the seed of the generated programs (default: 1)")
      .add("count", "N", "how many programs (default: as in docs/figures.md)")
      .add("ops", "NAME,...", "for corners, which ops (default: all that are native)")
      .add("then", "N", "for corners, how many further ops follow each (default: 0)")
      .add("out", "DIR", "where to save the programs that mismatch")
      .add("python", "PATH", "the Python whose PyTorch to use");
  options.parse("what to measure", 1);
  const std::map<std::string, void (Measures::*)()> measures{
      {"match", &Measures::match}, {"corners", &Measures::corners}, {"predict", &Measures::predict},
      {"picks", &Measures::picks}, {"quiet", &Measures::quiet},     {"speed", &Measures::speed}};
  const auto measure = measures.find(options.operands()[0]);
  if (measure == measures.end()) throw InputError(std::string(kUsage));
  Measures all(options);
  (all.*measure->second)();
  return 0;
}

}  // namespace
}  // namespace gradiff

int main(int argc, char** argv) {
  return gradiff::run_tool({argv + 1, argv + argc}, std::string(gradiff::kUsage),
                           gradiff::run_bench);
}
