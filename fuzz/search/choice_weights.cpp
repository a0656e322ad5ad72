#include "fuzz/search/choice_weights.h"

#include <algorithm>

namespace gradiff {
namespace {

constexpr double kLeastWeight = 0.7;
constexpr double kMostWeight = 12;
// A program confirms its choices' promise in full if it earns this many times the usual rate.
constexpr double kOutstandingRate = 3;
// How much of a choice's promise, and of the usual rate, one more program leaves.
constexpr double kPromiseKept = 0.5;
constexpr double kRateKept = 0.8;

}  // namespace

double ChoiceWeights::weight(const std::string& choice) const {
  const auto found = promise_.find(choice);
  const double promise = found == promise_.end() ? 1 : found->second;
  return kLeastWeight + (kMostWeight - kLeastWeight) * promise * promise;
}

void ChoiceWeights::record(const std::vector<std::string>& choices, double reward, double seconds) {
  const double rate = reward / seconds;
  const double outcome = std::min(1.0, rate / (kOutstandingRate * usual_rate_ + 1));
  for (const std::string& choice : choices) {
    double& promise = promise_.try_emplace(choice, 1).first->second;
    promise = kPromiseKept * promise + (1 - kPromiseKept) * outcome;
  }
  usual_rate_ = kRateKept * usual_rate_ + (1 - kRateKept) * rate;
}

}  // namespace gradiff
