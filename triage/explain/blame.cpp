#include "triage/explain/blame.h"

#include <algorithm>
#include <memory>
#include <span>

#include "support/containers.h"
#include "triage/confirm/judge.h"
#include "triage/identify/compiler_parts.h"

namespace gradiff {
namespace {

using Parts = std::vector<std::string>;

constexpr size_t kMostNamed = 3;

class BlameSearch {
 public:
  BlameSearch(Engine& engine, const Diverging& found, Target target)
      : engine_(engine), found_(found), target_(std::move(target)) {}

  // Lists the parts that the compile uses. Returns false if that run lacks the divergence.
  bool list_used_parts() {
    Target watched = target_;
    watched.skipped_parts.emplace();
    engine_.discard_compiled_code();
    const std::unique_ptr<Trial> trial = engine_.prepare(found_.program, watched);
    const Observations eager = trial->run(Side::kEager);
    const Observations compiled = trial->run(Side::kCompiled);
    // An earlier rewrite often only prepares for a later one, and an outer decomposition only calls
    // an inner one, so the parts that were used last are tried first.
    used_.assign(compiled.parts.rbegin(), compiled.parts.rend());
    return is_same_failure(found_.divergence(), judge(*trial, eager, compiled));
  }

  Parts run() {
    // A rewrite that made the graph wrong is the culprit, whatever else would hide its effect.
    for (const PartKind kind : {PartKind::kPattern, PartKind::kPass}) {
      if (Parts parts = curing(used(kind), kMostNamed); !parts.empty()) return parts;
    }
    // Leaving an op to eager also keeps it out of every fused kernel. So if that helps for several
    // ops, the scheduler or the code generator is the likelier culprit.
    Parts lowerings = curing(used(PartKind::kLowering), kMostNamed);
    Parts general = curing(parts_with_settings(target_), 1);
    Parts blamed = lowerings.size() == 1 ? lowerings : general;
    append(blamed, lowerings.size() == 1 ? general : lowerings);
    if (lowerings.empty()) {
      const Parts decompositions = curing(used(PartKind::kDecomposition), 1);
      blamed.insert(blamed.begin(), decompositions.begin(), decompositions.end());
    }
    return blamed.empty() ? own_settings() : blamed;
  }

 private:
  Parts used(PartKind kind) const {
    return filter(used_, [&](const std::string& part) { return kind_of_part(part) == kind; });
  }

  bool is_gone(const Judgement& judgement) const {
    return !judgement.diverges() && KnownCause::is_cured(found_.judgement, judgement);
  }

  // Returns up to `most` of the candidates that each remove the divergence when turned off alone.
  // A group that changes nothing when all of it is off is not looked into.
  Parts curing(std::span<const std::string> candidates, size_t most) {
    if (candidates.empty() || most == 0) return {};
    const Parts all(candidates.begin(), candidates.end());
    const Judgement judgement = judge(engine_, found_.program, without_parts(target_, all));
    if (all.size() == 1) return is_gone(judgement) ? all : Parts{};
    if (is_same_failure(found_.divergence(), judgement)) return {};
    Parts parts = curing(candidates.first(all.size() / 2), most);
    append(parts, curing(candidates.subspan(all.size() / 2), most - parts.size()));
    return parts;
  }

  // Blames the code that the program's own settings turn on, if the divergence needs them.
  Parts own_settings() {
    Program plain = found_.program;
    Parts parts;
    std::erase_if(plain.declarations, [&](const Statement& each) {
      if (!each.has(Trait::kSetting)) return false;
      for (const std::string& name : each.op->signature_terms(each, found_.program))
        parts.push_back("setting: " + name);
      return true;
    });
    if (parts.empty() || !is_gone(judge(engine_, plain, target_))) return {};
    return parts;
  }

  Engine& engine_;
  const Diverging& found_;
  Target target_;
  Parts used_;
};

}  // namespace

std::vector<std::string> find_blame(Engine& engine, const Diverging& reduced,
                                    const Target& simplest) {
  // Each experiment on a hang would take a whole timeout.
  if (!simplest.backend_record().has_parts || reduced.divergence().kind == DivergenceKind::kHang)
    return {};
  std::vector<Target> targets{with_quick_build(simplest)};
  append_unique(targets, simplest);
  for (const Target& target : targets) {
    BlameSearch search(engine, reduced, target);
    if (search.list_used_parts()) return search.run();
  }
  return {};
}

}  // namespace gradiff
