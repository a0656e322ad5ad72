#include "fuzz/corpus.h"

#include <utility>

#include "fuzz/feedback/domains.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {

Corpus::Corpus(const Store& store, Device device, std::string torch_version)
    : store_(store),
      device_(device),
      torch_version_(std::move(torch_version)),
      counter_map_(all_domains()) {}

void Corpus::import_stored() {
  for (const std::string& name : store_.corpus_names()) {
    if (!stored_names_.insert(name).second) continue;
    std::optional<CorpusEntry> entry = store_.load_entry(name, torch_version_);
    if (!entry) continue;
    queue_.push_back(print(entry->program));
    imported_lines_[hash64(queue_.back())] = std::move(entry->lines);
  }
}

void Corpus::queue_seed(Program seed) {
  seed.expectations.clear();
  queue_.push_back(print(seed));
}

std::string Corpus::take_queued() {
  std::string text = std::move(queue_.front());
  queue_.pop_front();
  return text;
}

std::optional<Corpus::Gain> Corpus::add_if_imported(const Program& program, std::string_view text) {
  const auto imported = imported_lines_.find(hash64(text));
  if (imported == imported_lines_.end()) return std::nullopt;
  return add_coverage(program, signals_of_lines(std::exchange(imported->second, {})));
}

Corpus::Gain Corpus::add(const Program& program, const std::vector<SourceLine>& lines) {
  Gain gain = add_coverage(program, signals_of_lines(lines));
  if (gain.new_signals.empty()) return gain;
  const std::vector<uint32_t> ids = lines_among(gain.new_signals);
  std::set<uint32_t> unstored(ids.begin(), ids.end());
  CorpusEntry entry{program};
  for (const SourceLine& line : lines) {
    if (unstored.erase(line.id) > 0) entry.lines.push_back(line);
  }
  stored_names_.insert(store_.add_to_corpus(entry, torch_version_));
  return gain;
}

Corpus::Gain Corpus::add_coverage(const Program& program, const Signals& run_signals) {
  Signals signals = signals_of(program, device_, SignalUse::kCoverage);
  append(signals, run_signals);
  Gain gain{coverage_.add(signals)};
  gain.counters = counter_map_.counters_for(signals, gain.new_signals);
  return gain;
}

}  // namespace gradiff
