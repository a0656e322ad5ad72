#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "program/text.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/judge.h"

namespace gradiff {
namespace {

constexpr std::string_view kHealthy = R"(gradiff 1
x = tensor(f32, [4, 16], normal, seed=1, requires_grad)
w = tensor(f32, [8, 16], normal, seed=2, requires_grad)
def net(x, w) compile {
  h = linear(x, w)
  y = gelu(h)
  loss = sum(y)
  return loss
}
loss = net(x, w)
backward(loss)
)";

// The false assumption is planted: a working set-up must report it.
constexpr std::string_view kPlanted = R"(gradiff 1
x = tensor(f32, [4, 16], normal, seed=1, requires_grad)
def net(x) compile(backward_autocast=[bf16]) {
  y = linear(x, x)
  loss = sum(y)
  return loss
}
loss = net(x)
backward(loss)
)";

}  // namespace

int doctor_command(Options& options) {
  add_target_options(options, "those four and native");
  add_torch_options(options);
  options.parse();
  Output output(options);
  Systems systems(read_torch_options(options), {Target{}});
  PyTorch& torch = *systems.torch();
  const TorchInfo& info = torch.info();
  const auto row = [&](std::string_view name, const std::string& value) {
    output.say(fmt::format("{:<28}{}", name, value));
  };
  row("python", fmt::format("{} ({})", torch.options().python, info.python_version));
  row("torch", info.version + (info.cuda_version.empty() ? ", without CUDA"
                                                         : ", with CUDA " + info.cuda_version));
  row("gpu", info.gpu.empty() ? "none" : info.gpu);
  row("device", std::string(name_of(torch.device())));
  const std::string isa = torch.vector_isa();
  row("vector ISA",
      isa.empty() ? "none: Inductor's SIMD kernels will go untested. With conda-forge's build, "
                    "preload its libsleef.so or use the PyPI wheel."
                  : isa);
  row("registered backends", join(info.backends));

  row("compiler coverage", info.can_trace_lines() ? "on" : "off: it needs Python 3.12 or later");
  const std::unique_ptr<Engine> engine = systems.make_engine();
  nlohmann::json checks = nlohmann::json::array();
  bool healthy = true;
  const auto record = [&](const std::string& name, bool ok, const Judgement& judgement) {
    row(name, ok ? "ok" : "FAILED: " + judgement.reason);
    checks.push_back({{"name", name}, {"ok", ok}, {"reason", judgement.reason}});
    healthy = healthy && ok;
  };
  for (Target target : read_targets(
           options, {"eager", "aot_eager", "aot_eager_decomp_partition", "inductor", "native"})) {
    target.device = torch.device();
    try {
      const Judgement judgement = judge(*engine, parse(kHealthy), target);
      record(target.backend, judgement.agrees(), judgement);
    } catch (const EnvironmentError& lack) {
      // PyTorch can be tested on a GPU without the native kernels.
      if (!uses_native(target) || options.has("backend")) throw;
      row(target.backend, "unavailable: " + split(lack.what(), '\n')[0]);
    }
  }
  const Judgement planted = judge(*engine, parse(kPlanted), {"aot_eager", torch.device()});
  record("a planted fault is caught", planted.diverges(), planted);
  if (output.json) {
    print_json({{"python", torch.options().python},
                {"python_version", info.python_version},
                {"torch", info.version},
                {"cuda", info.cuda_version},
                {"gpu", info.gpu},
                {"device", name_of(torch.device())},
                {"vector_isa", isa},
                {"backends", info.backends},
                {"checks", checks},
                {"ok", healthy}});
  }
  return healthy ? kNothingToActOn : kBadEnvironment;
}

}  // namespace gradiff
