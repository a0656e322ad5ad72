// `gradiff doctor` describes the machine and its PyTorch, and tries a small program on each
// backend.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/confirm/judge.h"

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

// A program with a planted fault: it tells the compiler that its backward pass runs under bf16
// autocast, but then runs it without autocast. A working installation must report a divergence.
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

void list_private_names(Output& output, const std::vector<PrivateName>& names) {
  std::vector<std::string> purposes;
  for (const PrivateName& each : names) append_unique(purposes, each.needed_for);
  output.say("\nPyTorch's private APIs that gradiff uses, by purpose:");
  for (const std::string& purpose : purposes) {
    std::vector<std::string> present;
    std::vector<std::string> missing;
    for (const PrivateName& each : names) {
      if (each.needed_for == purpose) (each.is_present ? present : missing).push_back(each.name);
    }
    output.say(fmt::format("{:<28}{}", purpose,
                           missing.empty() ? "ok" : "FAILED: this PyTorch lacks " + join(missing)));
    if (!present.empty()) output.say_paragraphs({join(present)});
  }
  output.say("");
}

nlohmann::json private_name_json(const PrivateName& name) {
  return {{"name", name.name}, {"needed_for", name.needed_for}, {"present", name.is_present}};
}

}  // namespace

int doctor_command(Options& options) {
  add_target_options(options, "all the backends listed here");
  add_torch_options(options);
  options.parse();
  Output output(options);
  std::vector<Target> targets = read_targets(
      options, map_to_vector(builtin_backends(),
                             [](const Backend* each) { return std::string(each->name); }));
  // Only backends named with `--backend` may affect the choice between CPU and GPU. Without that
  // option, doctor tries every built-in backend, including ones that this machine cannot run.
  const bool is_chosen = options.has("backend");
  EnginePool pool(
      with_device_for(is_chosen ? targets : std::vector<Target>{}, read_torch_options(options)),
      {Target{}});
  PyTorch& torch = *pool.torch();
  const TorchInfo& info = torch.info();
  const auto row = [&](std::string_view name, const std::string& value) {
    output.say(fmt::format("{:<28}{}", name, value));
  };
  row("python", fmt::format("{} ({})", torch.options().python, info.python_version));
  row("torch", info.version + (info.cuda_version.empty() ? ", without CUDA"
                                                         : ", with CUDA " + info.cuda_version));
  row("triton", info.triton_version.empty() ? "none" : info.triton_version);
  row("gpu", info.gpu.empty() ? "none" : info.gpu);
  row("device", std::string(name_of(torch.device())));
  const std::string isa = torch.vector_isa();
  row("vector ISA",
      isa.empty() ? "none: Inductor's SIMD kernels will go untested. With conda-forge's build, "
                    "preload its libsleef.so or use the PyPI wheel."
                  : isa);
  row("registered backends", join(info.backends));

  row("compiler coverage", info.can_trace_lines() ? "on" : "off: it needs Python 3.12 or later");
  const std::vector<PrivateName> names = torch.private_names();
  list_private_names(output, names);
  const std::unique_ptr<Engine> engine = pool.make_engine();
  nlohmann::json checks = nlohmann::json::array();
  bool healthy = std::ranges::all_of(names, &PrivateName::is_present);
  const auto record = [&](const std::string& name, const Judgement& judgement, auto is_wanted) {
    const bool ok = std::invoke(is_wanted, judgement);
    row(name, ok ? "ok" : "FAILED: " + judgement.reason);
    checks.push_back({{"name", name}, {"ok", ok}, {"reason", judgement.reason}});
    healthy = healthy && ok;
  };
  for (Target& target : targets) {
    target.device = torch.device();
    try {
      pool.prepare(target);
      const Judgement judgement = judge(*engine, parse(kHealthy), target);
      if (target.is_third_party() && judgement.verdict == Verdict::kNotCompiled) {
        row(target.backend, "not tested: " + printable(judgement.reason));
      } else {
        record(target.backend, judgement, &Judgement::agrees);
      }
    } catch (const EnvironmentError& error) {
      // Doctor does not fail if the native CUDA kernels or Triton's interpreter are missing, unless
      // `--backend` asks for them, because PyTorch can be tested without them.
      const bool is_optional =
          uses_native(target) || (target.is_interpreted() && !torch.why_no_interpreter().empty());
      const std::string reason = replace_all(error.what(), "\n", " ");
      if (is_optional && is_chosen) throw;
      is_optional ? row(target.backend, "unavailable: " + reason)
                  : record(target.backend, {Verdict::kSkipped, reason}, &Judgement::agrees);
    }
  }
  const Judgement planted = judge(*engine, parse(kPlanted), {.device = torch.device()});
  record("a planted fault is caught", planted, &Judgement::diverges);
  if (output.json) {
    print_json({{"python", torch.options().python},
                {"python_version", info.python_version},
                {"torch", info.version},
                {"cuda", info.cuda_version},
                {"gpu", info.gpu},
                {"device", name_of(torch.device())},
                {"vector_isa", isa},
                {"backends", info.backends},
                {"triton", info.triton_version},
                {"private_names", map_to_vector(names, private_name_json)},
                {"checks", checks},
                {"ok", healthy}});
  }
  return healthy ? kNothingToActOn : kBadEnvironment;
}

}  // namespace gradiff
