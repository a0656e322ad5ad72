#include "triage/rig.h"

#include "support/containers.h"
#include "support/error.h"
#include "triage/judge.h"

namespace gradiff {
namespace {

VersionVerdict judge_on(Systems& systems, const Program& program, const Target& target) {
  return {systems.torch_version(), judge(*systems.make_engine(), program, target).verdict};
}

}  // namespace

Rig::Rig(const RigOptions& options, std::vector<Target>& targets,
         const std::function<void()>& on_wait)
    : options_(options), systems_(options.torch, targets) {
  systems_.on_wait(on_wait);
  std::vector<Target> distinct;
  for (Target& target : targets) {
    target.device = systems_.device();
    append_unique(distinct, target);
  }
  for (const Target& target : distinct) systems_.prepare(target);
  if (!options.baseline.empty()) baseline_ = start_beside(options.baseline, distinct);
  for (const std::string& python : options.other_pythons)
    others_.push_back(start_beside(python, distinct));
}

std::unique_ptr<Systems> Rig::start_beside(const std::string& python,
                                           const std::vector<Target>& targets) {
  if (systems_.torch() == nullptr)
    throw InputError("--baseline and a second --python need a PyTorch backend");
  TorchOptions options = options_.torch;
  options.python = python;
  options.device = systems_.device();
  auto other = std::make_unique<Systems>(options, targets);
  other->on_wait([this] { systems_.keep_waiting(); });
  for (const Target& target : targets) other->prepare(target);
  return other;
}

std::optional<VersionVerdict> Rig::on_baseline(const Program& program, const Target& target,
                                               const Judgement& seen) {
  if (!baseline_) return std::nullopt;
  const Judgement old = judge(*baseline_->make_engine(), program, target);
  return VersionVerdict{
      baseline_->torch_version(), old.verdict,
      old.divergence && seen.divergence && old.divergence->kind != seen.divergence->kind};
}

std::vector<VersionVerdict> Rig::on_other_versions(const Program& program, const Target& target) {
  return map_to_vector(others_,
                       [&](const auto& other) { return judge_on(*other, program, target); });
}

}  // namespace gradiff
