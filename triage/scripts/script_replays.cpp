#include "triage/scripts/script_replays.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <regex>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// A call that was not replayed passes if it is at most this many times as far from eager as
// rounding took the replayed ones. The more tensors differ, the larger is the largest by chance,
// and so the multiple grows in the way that the oracle's own allowance does.
double allowed_multiple(const Comparison& script) {
  return 4 * excess_by_chance(script.differences().size());
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

// How far rounding moves each of a script's tensors, relative to its norm. A tensor's level comes
// only from a replayed step that has it, so that a model's noise excuses nothing in an optimizer.
class RoundingLevels {
 public:
  explicit RoundingLevels(double multiple) : multiple_(multiple) {}

  // `script` compares the script's two runs, and `replayed` the replays of `call`.
  void add(const CapturedCall& call, const Comparison& replayed, const Comparison& script) {
    std::map<std::string, double> own;
    std::vector<double> all;
    for (const Difference& each : replayed.differences()) {
      if (!each.assessment) continue;
      const Figures& figures = each.assessment->figures;
      all.push_back(std::max({each.relative_distance(), figures.eager_error, figures.spread}));
      own[each.eager->label] = all.back();
    }
    const double typical = median(all);
    noisiest_ = std::max(noisiest_, typical);
    for (const auto& [label, level] : own) raise(label, std::max(level, typical));
    // In the script, a call also inherits the rounding of the calls that feed it.
    for (const Difference& each : script.differences()) {
      if (each.step != call.step && each.step != call.backward_step) continue;
      if (!explains(each)) raise(without_number(each), noisiest_);
    }
  }

  bool explains(const Difference& difference) const {
    // What is left at the end was computed from the calls' results, by the same eager code.
    if (difference.unrepeatable || difference.eager->role == Role::kLeftover) return true;
    const auto own = levels_.find(without_number(difference));
    return own != levels_.end() && difference.relative_distance() <= multiple_ * own->second;
  }

 private:
  static std::string without_number(const Difference& difference) {
    static const std::regex numbering(R"( \((call|pass) \d+\)$)");
    return std::regex_replace(difference.eager->label, numbering, "");
  }

  void raise(const std::string& label, double level) {
    levels_[label] = std::max(levels_[label], level);
  }

  double multiple_;
  std::map<std::string, double> levels_;
  // The typical level of the noisiest call so far.
  double noisiest_ = 0;
};

}  // namespace

ScriptReplays::ScriptReplays(const JudgedScript& judged, const ScriptChanges& changes,
                             const Target& effective)
    : judged_(judged),
      changes_(changes),
      effective_(effective),
      run_(judged.script.capture(judged.target, changes)),
      observed_(std::move(run_.observed)) {}

bool ScriptReplays::has_model() const { return std::ranges::any_of(run_.calls, is_model); }

std::unique_ptr<CallCheck> ScriptReplays::check(const CapturedCall& call) {
  return std::make_unique<CallCheck>(replayer(), call, effective_, judged_.script.on_progress);
}

std::vector<CapturedCall> ScriptReplays::calls_in(size_t step) const {
  return filter(run_.calls, [&](const CapturedCall& call) {
    return call.ops > 0 && (call.step == step || call.backward_step == step);
  });
}

void ScriptReplays::capture_up_to(size_t step) {
  run_ = {};
  run_ = judged_.script.capture(judged_.target, changes_, step);
}

std::optional<Judgement> ScriptReplays::judge(const Comparison& comparison,
                                              std::vector<std::string>& notes) {
  constexpr int kMostCaptures = 3;
  RoundingLevels levels(allowed_multiple(comparison));
  std::vector<std::string> tested;
  std::optional<Figures> figures;
  size_t replayed = 0;
  std::vector<CapturedCall> calls =
      filter(run_.calls, [](const auto& call) { return call.ops > 0; });
  for (int captures = 1;; ++captures) {
    for (const CapturedCall& call : calls) {
      std::unique_ptr<CallCheck> checked = check(call);
      const Judgement judgement = checked->judgement();
      if (judgement.diverges()) {
        diverging_ = std::move(checked);
        return judgement;
      }
      if (judgement.verdict == Verdict::kInconclusive) return judgement;
      if (!judgement.agrees()) return std::nullopt;
      levels.add(call, checked->comparison(), comparison);
      if (std::string how = checked->how_it_was_tested(); !how.empty()) append_unique(tested, how);
      if (!figures) figures = judgement.figures;
      ++replayed;
    }
    const auto& differences = comparison.differences();
    const auto unexplained = std::ranges::find_if(
        differences, [&](const Difference& each) { return !levels.explains(each); });
    if (unexplained == differences.end()) break;
    if (captures == kMostCaptures || !calls_in(unexplained->step).empty()) return std::nullopt;
    capture_up_to(unexplained->step);
    calls = calls_in(unexplained->step);
    if (calls.empty()) return std::nullopt;
  }
  append(notes, tested);
  if (std::cmp_less(replayed, observed_.calls)) {
    notes.push_back(
        fmt::format("{} of the {} {} replayed and judged against float64. No other is more than "
                    "{:.2g} times as "
                    "far from eager.",
                    replayed, counted(observed_.calls, "compiled call"),
                    replayed == 1 ? "was" : "were", allowed_multiple(comparison)));
  }
  return Judgement{Verdict::kRounding, comparison.rounding_in_words(), {}, figures};
}

CallCheck* ScriptReplays::find_call_behind(size_t step, const Divergence& divergence) {
  std::vector<size_t> tried;
  // The script is run again only if the calls that it captured by itself do not show it.
  for (const bool captures_again : {false, true}) {
    if (captures_again && contains(tried, step)) break;
    if (captures_again) capture_up_to(step);
    for (const CapturedCall& call : run_.calls) {
      if ((call.step != step && call.backward_step != step) || contains(tried, call.step)) continue;
      tried.push_back(call.step);
      suspect_ = call.place;
      std::unique_ptr<CallCheck> checked = check(call);
      const std::optional<Divergence>& shown = checked->judgement().divergence;
      if (!shown || !may_be_one_bug(divergence, *shown)) continue;
      diverging_ = std::move(checked);
      return diverging_.get();
    }
  }
  return nullptr;
}

}  // namespace gradiff
