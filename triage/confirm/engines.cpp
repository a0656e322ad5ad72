#include "triage/confirm/engines.h"

#include <fmt/core.h>

#include "program/check/checker.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

VersionVerdict judge_on(EnginePool& pool, const Program& program, const Target& target) {
  return {pool.torch_version(), judge(*pool.make_engine(), program, target).verdict};
}

}  // namespace

Engines::Engines(const EngineOptions& options, std::vector<Target>& targets,
                 const std::function<void()>& on_wait)
    : options_(options), pool_(options.torch, targets) {
  pool_.on_wait(on_wait);
  std::vector<Target> distinct;
  for (Target& target : targets) {
    target.device = pool_.device();
    append_unique(distinct, target);
  }
  for (const Target& target : std::vector(distinct)) {
    try {
      pool_.prepare(target);
    } catch (const EnvironmentError& error) {
      if (!options.skips_unusable_backends || distinct.size() == 1) throw;
      skipped_backends_.push_back(fmt::format("{} is left out: {}", target.backend, error.what()));
      std::erase(distinct, target);
      std::erase(targets, target);
    }
  }
  if (!options.baseline.empty()) baseline_ = start_beside(options.baseline, distinct);
  for (const std::string& python : options.other_pythons)
    others_.push_back(start_beside(python, distinct));
}

std::unique_ptr<EnginePool> Engines::start_beside(const std::string& python,
                                                  const std::vector<Target>& targets) {
  if (pool_.torch() == nullptr)
    throw InputError("--baseline and a second --python need a PyTorch backend");
  TorchOptions options = options_.torch;
  options.python = python;
  options.traces_start_up = false;
  options.device = pool_.device();
  auto other = std::make_unique<EnginePool>(options, targets);
  other->on_wait([this] { pool_.keep_waiting(); });
  for (const Target& target : targets) other->prepare(target);
  return other;
}

std::optional<VersionVerdict> Engines::on_baseline(const Program& program, const Target& target,
                                                   const Judgement& seen) {
  if (!baseline_) return std::nullopt;
  const Judgement old = judge(*baseline_->make_engine(), program, target);
  return VersionVerdict{
      baseline_->torch_version(), old.verdict,
      old.divergence && seen.divergence && old.divergence->kind != seen.divergence->kind};
}

std::vector<VersionVerdict> Engines::on_other_versions(const Program& program,
                                                       const Target& target) {
  return map_to_vector(others_,
                       [&](const auto& other) { return judge_on(*other, program, target); });
}

bool Engines::repro_diverges(const Repro& repro, const Target& target) {
  const std::scoped_lock lock(repro_mutex_);
  const std::pair key(repro.text, target.backend);
  if (const auto found = repro_diverges_.find(key); found != repro_diverges_.end())
    return found->second;
  const Program program = parse(repro.text);
  const auto diverges_on = [&](const Target& each) {
    return judge(*pool_.make_engine(), program, each).diverges();
  };
  const Target quick = with_quick_build(target);
  return repro_diverges_[key] = passes(program, target.device, Strictness::kLenient) &&
                                (diverges_on(quick) || (quick != target && diverges_on(target)));
}

}  // namespace gradiff
