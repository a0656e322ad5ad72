#include "fuzz/search/repeats.h"

#include <algorithm>

#include "triage/identify/program_terms.h"

namespace gradiff {
namespace {

constexpr double kLeastAcceptance = 0.03;
// A finding that recurs in this share of the programs with its ops gets the least acceptance.
constexpr double kIntolerableHitRate = 0.3;

}  // namespace

void Repeats::add_finding(const std::string& id, const Program& reduced) {
  findings_.try_emplace(id, Record{signature_terms(reduced)});
}

void Repeats::add_hit(const std::string& id) {
  if (const auto found = findings_.find(id); found != findings_.end()) ++found->second.hits;
}

void Repeats::add_program(const Program& program) {
  if (findings_.empty()) return;
  const std::vector<std::string> terms = signature_terms(program);
  for (auto& [id, record] : findings_)
    record.programs += std::ranges::includes(terms, record.terms) ? 1 : 0;
}

double Repeats::acceptance(const Program& candidate) const {
  if (findings_.empty()) return 1;
  const std::vector<std::string> terms = signature_terms(candidate);
  double probability = 1;
  for (const auto& [id, record] : findings_) {
    if (record.terms.empty() || !std::ranges::includes(terms, record.terms)) continue;
    const double hit_rate = static_cast<double>(record.hits) / record.programs;
    probability *= std::max(kLeastAcceptance, 1 - hit_rate / kIntolerableHitRate);
  }
  return probability;
}

}  // namespace gradiff
