#include "runtime/native/engine.h"

#include <algorithm>

#include "program/check/checker.h"
#include "program/python/lifter.h"
#include "runtime/native/aot/compiler.h"
#include "runtime/native/eager/evaluator.h"
#include "runtime/native/eager/inputs.h"
#include "runtime/native/ops/definitions.h"
#include "support/error.h"

namespace gradiff {
namespace native {
namespace {

Faults faults_of(const Target& target) {
  const auto found = std::ranges::find(target.settings, kPlantSetting, &Setting::name);
  return found == target.settings.end() ? Faults() : Faults(found->value);
}

// Reads the cuBLAS and cuDNN options for the eager or the compiled run from the program's `config`.
// TF32 changes what the program computes, so both runs get it. Only the compiled run gets the
// convolution algorithm and layout, so that they are tested against the defaults.
KernelOptions kernel_options(const Program& program, Side side) {
  KernelOptions options;
  for (const Statement& config : program.declarations) {
    if (!config.has(Trait::kSetting)) continue;
    if (!config["tf32"].is_none())
      options.tf32_products = options.tf32_convolutions = config.flag("tf32");
    if (side == Side::kEager) continue;
    if (const Value& algorithm = config["conv_algorithm"]; algorithm.is<int64_t>()) {
      options.convolution_algorithm = algorithm.as<int64_t>();
    }
    options.channels_last |= config["conv_channels_last"] == true;
  }
  return options;
}

Failure unsupported(const std::exception& what) {
  return {Failure::Kind::kUnsupported, "",
          std::string("the native engines do not support ") + what.what()};
}

// Returns the tensor that a label such as "x" or "x.grad" names, or null for `None`.
RawTensor value_of_label(const Interpreter& finished, const std::string& label) {
  const size_t dot = label.find('.');
  const Var var = std::get<Var>(finished.global(label.substr(0, dot)));
  if (var.tape == nullptr) return nullptr;
  return dot == std::string::npos ? var.impl().value : var.impl().grad;
}

class NativeTrial final : public Trial {
 public:
  NativeTrial(Kernels& kernels, Kernels& cpu, const std::function<void()>& on_wait,
              const Program& program, const Target& target)
      : kernels_(kernels),
        cpu_(cpu),
        on_wait_(on_wait),
        program_(program),
        device_(target.device),
        faults_(faults_of(target)),
        observed_(observed_tensors(check(program, device_, Strictness::kLenient), program)) {}

  Observations run(Side side) override {
    Observations observations{{{"the program"}}};
    observations.side_name = side == Side::kEager ? "native eager" : "native AOT";
    try {
      Evaluator evaluator(kernels_, kernel_options(program_, side));
      Tape tape(evaluator, device_);
      if (side == Side::kEager) {
        Interpreter interpreter(program_, tape, inputs(evaluator, tape));
        observe(interpreter, evaluator, observations.steps[0]);
      } else {
        CompilingInterpreter interpreter(program_, tape, inputs(evaluator, tape),
                                         compiler_options(program_, faults_));
        observe(interpreter, evaluator, observations.steps[0]);
        observations.calls = interpreter.calls();
        observations.graphs_built = interpreter.graphs_built();
      }
    } catch (const Unsupported& what) {
      observations.steps[0].failure = unsupported(what);
    }
    return observations;
  }

  std::optional<Failure> run_in_float64(const Float64Request& request,
                                        const Float64Sink& sink) override {
    try {
      for (int run = request.first_run; run < request.end_run; ++run) {
        on_wait_();
        Float64Evaluator evaluator(cpu_, device_, kernel_options(program_, Side::kEager), run);
        Tape tape(evaluator, device_);
        Interpreter interpreter(program_, tape, inputs(evaluator, tape));
        interpreter.run(program_.main);
        for (const std::string& label : request.labels) {
          sink(label, run, evaluator.download(value_of_label(interpreter, label)));
        }
      }
    } catch (const Unsupported& what) {
      return unsupported(what);
    }
    return std::nullopt;
  }

 private:
  Frame inputs(Evaluator& evaluator, Tape& tape) {
    Frame frame;
    for (const Statement& input : program_.declarations) {
      if (input.has(Trait::kSetting)) continue;
      if (values_.size() == frame.size()) values_.push_back(input_values(input));
      const InputValues& drawn = values_[frame.size()];
      const bool is_view = input["layout"] != "contiguous" && input["layout"] != "channels_last" &&
                           !input.flag("parameter");
      frame.emplace_back(&input.results.at(0),
                         tape.add({evaluator.upload(drawn.type, drawn.values),
                                   input.flag("requires_grad"), true, is_view}));
    }
    return frame;
  }

  void observe(Interpreter& interpreter, Evaluator& evaluator, Step& step) const {
    interpreter.run(program_.main);
    step.tensors.reserve(observed_.size());
    for (const Observed& each : observed_) {
      TensorObservation& tensor = step.tensors.emplace_back(TensorObservation{
          each.label, each.is_gradient ? Role::kGradient : Role::kValue, each.line});
      const RawTensor raw = value_of_label(interpreter, each.label);
      if (!raw) continue;
      tensor.array = Array::from({raw->dtype, {raw->shape.begin(), raw->shape.end()}},
                                 evaluator.download(raw));
      tensor.dtype = torch_name(raw->dtype);
      tensor.requires_grad = !each.label.ends_with(".grad") &&
                             std::get<Var>(interpreter.global(each.label)).impl().requires_grad;
    }
  }

  Kernels& kernels_;
  Kernels& cpu_;
  const std::function<void()>& on_wait_;
  Program program_;
  Device device_;
  Faults faults_;
  std::vector<Observed> observed_;
  // The inputs' values are drawn in the first run and reused by later runs.
  std::vector<InputValues> values_;
};

}  // namespace
}  // namespace native

NativeEngine::NativeEngine(Device device, std::function<void()> on_wait)
    : kernels_(device == Device::kCpu ? native::make_cpu_kernels() : native::make_cuda_kernels()),
      cpu_(native::make_cpu_kernels()),
      on_wait_(std::move(on_wait)) {}

NativeEngine::~NativeEngine() = default;

std::unique_ptr<Trial> NativeEngine::prepare(const Program& program, const Target& target) {
  return std::make_unique<native::NativeTrial>(*kernels_, *cpu_, on_wait_, program, target);
}

bool has_native_definition(const Op& op) { return native::definitions().find(op) != nullptr; }

void validate_native_settings(const Target& target) {
  for (const Setting& setting : target.settings) {
    if (!setting.is_native() || setting.name == kPlantSetting) continue;
    throw InputError("--config: the native engines' only setting is native.plant, not " +
                     setting.name);
  }
  native::faults_of(target);
}

}  // namespace gradiff
